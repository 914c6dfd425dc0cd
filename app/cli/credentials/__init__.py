"""Getting bearer tokens from an issuer: for a person who signed in, and for a machine."""
