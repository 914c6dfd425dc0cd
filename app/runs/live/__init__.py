"""A run's output while it is being made."""
