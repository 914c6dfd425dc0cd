"""A machine's own tokens. Only its environment says where they come from and whom they are for.

If the server could say, it could ask for a token that is meant for another service, or for the client's secret.
"""

import os
from collections.abc import Callable
from functools import partial

from app.cli.credentials.tokens import is_fresh, require_jwt, require_tls
from app.cli.output import Exit, Failure

_CLIENT = ("AUTONOMOUS_ISSUER", "AUTONOMOUS_CLIENT_ID", "AUTONOMOUS_CLIENT_SECRET")
_GITHUB = ("ACTIONS_ID_TOKEN_REQUEST_URL", "ACTIONS_ID_TOKEN_REQUEST_TOKEN")


class MachineToken:
    """Kept in memory, and fetched again if a command outlasts it."""

    def __init__(self, fetch: Callable[[], object]) -> None:
        self._fetch = fetch
        self._token = ""

    def __call__(self) -> str:
        if not is_fresh(self._token):
            self._token = require_jwt(self._fetch())
        return self._token


def machine_token(server: str) -> MachineToken | None:
    if any(map(_variable, _CLIENT)):
        if missing := [name for name in _CLIENT if not _variable(name)]:
            raise Failure(Exit.INVALID, f"Client credentials also need {' and '.join(missing)}.")
        return MachineToken(partial(_from_client_credentials, *map(_variable, _CLIENT)))
    url, request_token = map(_variable, _GITHUB)
    if url and request_token:
        return MachineToken(partial(_from_github, url, request_token, _variable("AUTONOMOUS_AUDIENCE") or server))
    return None


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _from_client_credentials(issuer: str, client_id: str, secret: str) -> object:
    from app.cli.credentials.issuer import IssuerClient

    wanted = {name: value for name in ("scope", "audience") if (value := _variable(f"AUTONOMOUS_{name.upper()}"))}
    return IssuerClient(issuer, client_id, secret).tokens("client_credentials", **wanted)["access_token"]


def _from_github(url: str, request_token: str, audience: str) -> object:
    import httpx2

    try:
        address = httpx2.URL(require_tls(url)).copy_add_param("audience", audience)
        reply = httpx2.get(address, headers={"Authorization": f"Bearer {request_token}"}, timeout=30)
        return reply.raise_for_status().json()["value"]
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, KeyError, TypeError) as error:
        raise Failure(Exit.UNAVAILABLE, f"GitHub Actions gave no token ({type(error).__name__}).") from None
