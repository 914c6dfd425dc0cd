"""Which server a command talks to, and with what token."""

import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from app.cli.failure import Exit, Failure
from app.dev.credential import data_folder, is_local_token, running_credential


@dataclass(frozen=True)
class Server:
    url: str
    token: str | None = field(repr=False)


def find_server(url: str | None) -> Server | None:
    """The token that `autonomous dev` made goes to that `dev` alone, even when a shell has exported it."""
    folder = data_folder()
    dev = running_credential(folder)
    token = os.environ.get("AUTONOMOUS_TOKEN", "").strip()
    if not (token.isascii() and token.isprintable()):
        raise Failure(Exit.INVALID, "AUTONOMOUS_TOKEN holds a character that no token has.")
    if is_local_token(folder, token):
        token = ""
    if url:
        url = _checked(url)
        return Server(url, token or (dev.token if dev and dev.url == url else None))
    if token:
        raise Failure(Exit.INVALID, "AUTONOMOUS_TOKEN is set, so name its server with --url or AUTONOMOUS_URL.")
    return Server(dev.url, dev.token) if dev else None


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isascii() or parts.username is not None or parts.query or parts.fragment:
        raise Failure(Exit.INVALID, "--url or AUTONOMOUS_URL must be like https://host:port: no password or query.")
    return parts.geturl().rstrip("/").removesuffix("/api/v1")
