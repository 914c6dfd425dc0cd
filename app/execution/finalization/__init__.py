"""The hooks that follow a run's end."""
