"""Metrics, diagnostics and traces. They hold ids, states and counts, never anybody's text."""
