"""Calling an agent as a task's owner."""
