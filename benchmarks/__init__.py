"""Measurements of the service as an operator runs it. See `python -m benchmarks --help`."""
