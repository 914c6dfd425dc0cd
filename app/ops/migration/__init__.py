"""Checks for the switch from CAIPE's own service, and for the way back. They only read."""
