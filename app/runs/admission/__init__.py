"""The one way in for a run: deduplication, the pending limits, and the write that is acknowledged."""
