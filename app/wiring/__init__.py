"""Builds each layer's parts from the settings."""
