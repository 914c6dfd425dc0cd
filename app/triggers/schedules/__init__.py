"""Firing cron and interval tasks."""
