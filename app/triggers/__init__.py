"""What starts a run: schedules, webhooks and events."""
