"""Finding a free port on this machine."""

import socket

LOOPBACK = "127.0.0.1"
LOOPBACK_HOSTS = (LOOPBACK, "::1", "localhost")


def free_port(preferred: int = 0) -> int:
    """A closed connection is left on it, so that for a minute the system hands it out only when asked by number."""
    try:
        probe = socket.create_server((LOOPBACK, preferred))
    except OSError:
        probe = socket.create_server((LOOPBACK, 0))
    with probe:
        port: int = probe.getsockname()[1]
        with socket.create_connection((LOOPBACK, port)):
            probe.accept()[0].close()
        return port
