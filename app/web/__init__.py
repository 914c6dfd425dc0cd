"""The HTTP application that the domains' routes are mounted on."""
