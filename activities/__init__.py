"""Temporal activities: thin adapters from workflow messages to the application."""
