"""What every layer uses: settings, storage, identity, secrets and small tools."""
