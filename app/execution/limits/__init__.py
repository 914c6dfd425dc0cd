"""The concurrency limits."""
