"""Checks of all that the service depends on, each with how to fix it."""
