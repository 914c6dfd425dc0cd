"""Runs, from admission through their attempts to an outcome."""
