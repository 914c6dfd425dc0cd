"""Temporal, MongoDB and the service on one machine, for development and tests."""
