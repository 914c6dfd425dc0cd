"""Tasks' Schedules, and what reaches a task from Temporal's side."""
