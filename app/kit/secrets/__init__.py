"""Webhook secrets, kept under envelope encryption."""
