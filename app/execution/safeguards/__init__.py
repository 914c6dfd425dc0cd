"""What stops a task that nobody is watching."""
