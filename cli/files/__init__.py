"""The files of `apply` and `export`."""
