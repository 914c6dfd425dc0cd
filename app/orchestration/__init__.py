"""Keeping Temporal in step with MongoDB."""
