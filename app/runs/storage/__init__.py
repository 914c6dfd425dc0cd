"""The only code that reads or writes the runs' collection."""
