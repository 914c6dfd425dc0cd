"""Publishing scheduled tasks as threads in CAIPE's chat."""
