"""The path from a verified delivery to a run, whatever its source, and the record of what became of each."""
