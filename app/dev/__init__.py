"""`autonomous dev`, and the servers that the tests use."""
