"""Metrics and diagnostics. They hold ids, states and counts, never anybody's text."""
