"""The path from a verified delivery to a run, and its log."""
