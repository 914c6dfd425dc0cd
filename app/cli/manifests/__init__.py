"""Reading and writing the YAML files of `apply` and `export`."""
