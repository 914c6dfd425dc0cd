"""Steering runs."""
