"""Tasks' Schedules, and replacing their workflows at an upgrade."""
