"""A run's report, as Markdown or PDF."""
