"""The console: static pages that call the REST API, and the little that a browser needs besides."""
