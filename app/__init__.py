"""The product's rules and I/O, a package for each domain."""
