"""What people do to tasks and runs, and keeping Temporal in step with it."""
