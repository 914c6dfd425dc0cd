"""The files that commands read and write, above all those of `apply` and `export`."""
