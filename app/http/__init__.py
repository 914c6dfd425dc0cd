"""The HTTP application: routes, console and OpenAPI."""
