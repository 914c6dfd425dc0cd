"""Traces from a delivery to its agent calls."""
