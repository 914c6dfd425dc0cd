"""What can be told about a bearer token, and where one may be sent. The server is the one that verifies it."""

import base64
import json
import time
from typing import Any
from urllib.parse import urlsplit

from app.cli.output import Exit, Failure
from app.kit.ports import LOOPBACK_HOSTS

RENEW_SECONDS = 30  # before it expires


def claims_of(token: str) -> dict[str, Any]:
    """Every command reads them, and importing PyJWT takes longer than one."""
    try:
        return dict(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "==")))
    except (IndexError, ValueError, TypeError):
        return {}


def is_fresh(token: str) -> bool:
    expires = claims_of(token).get("exp")
    return isinstance(expires, int | float) and time.time() < expires - RENEW_SECONDS


def require_jwt(token: object) -> str:
    if not (isinstance(token, str) and token.isascii() and token.isprintable() and claims_of(token)):
        raise Failure(Exit.DENIED, "The issuer's token is not a JWT, so the server cannot check it.")
    return token


def require_tls(url: str) -> str:
    try:
        parts = urlsplit(url)
        safe = parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in LOOPBACK_HOSTS)
    except ValueError:
        safe = False
    if not safe:
        raise Failure(Exit.INVALID, f"{url} must begin with https://, since credentials go there.")
    return url
