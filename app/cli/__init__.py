"""The `autonomous` command."""
