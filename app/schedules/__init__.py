"""When cron and interval tasks are due."""
