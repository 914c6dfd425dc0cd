"""Access tokens that act as a task's owner, from Keycloak's token exchange. They are held in memory only."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import httpx
from cachetools import TLRUCache
from jwt.utils import base64url_decode

from app.agents.bodies import json_object, read_reply
from app.agents.http import FITS_A_HEADER, kind_of, origin
from app.agents.interface import Ending, Owner, Setback
from app.concurrency.single_flight import SingleFlight

MAX_EXCHANGE_SECONDS = 15.0
DEFAULT_LIFETIME_SECONDS = 300.0
MAX_LIFETIME_SECONDS = 3600.0
RENEW_EARLY_SECONDS = 30.0
MAX_CACHED_TOKENS = 10_000

_ADVICE = {
    400: "Check DYNAMIC_AGENTS_OAUTH2_AUDIENCE and _SCOPE, and that Keycloak has legacy token exchange enabled.",
    401: "Check DYNAMIC_AGENTS_OAUTH2_CLIENT_ID and _CLIENT_SECRET.",
    403: "Either the owner's account is gone, or this service may not act for users or for the audience.",
}


class NoToken(Setback):
    """There is no token for the owner, so the agent must not be called."""


@dataclass(frozen=True)
class _Grant:
    token: str = field(repr=False)
    renew_at: float


class OwnerTokens:
    def __init__(
        self,
        http: httpx.AsyncClient,
        *,
        token_url: str,
        client_id: str,
        client_secret: str,
        audience: str,
        scope: str | None,
        timeout_seconds: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._http = http
        self._url = token_url
        self._name = f"Keycloak at {origin(token_url)}"
        self._form = {
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "client_id": client_id,
            "client_secret": client_secret,
            "requested_token_type": "urn:ietf:params:oauth:token-type:access_token",
            "audience": audience,
            **({"scope": scope} if scope else {}),
        }
        self._timeout_seconds = min(timeout_seconds, MAX_EXCHANGE_SECONDS)
        self._clock = clock
        self._grants = TLRUCache[Owner, _Grant](MAX_CACHED_TOKENS, lambda _, grant, _now: grant.renew_at, clock)
        self._exchanges = SingleFlight[Owner, str]()

    async def token_for(self, owner: Owner) -> str:
        """Raises `NoToken`. There is no other identity to fall back on."""
        if not owner.subject:
            reason = (
                "This task does not record its owner's account, so it cannot act as them. An admin can hand it over."
            )
            raise NoToken(Ending.FAILED, reason)
        if grant := self._grants.get(owner):
            return grant.token
        return await self._exchanges.run(owner, partial(self._exchange, owner, owner.subject))

    def drop(self, owner: Owner, token: str) -> None:
        """Forget a token that was refused. A newer one, which another run has fetched meanwhile, stays."""
        if (grant := self._grants.get(owner)) and grant.token == token:
            self.forget(owner)

    def forget(self, owner: Owner) -> None:
        self._grants.pop(owner, None)

    async def _exchange(self, owner: Owner, subject: str) -> str:
        asked_at = self._clock()
        reply = await self._ask(subject, owner.scope)
        token = reply.get("access_token")
        if not isinstance(token, str) or not FITS_A_HEADER.fullmatch(token):
            raise NoToken(Ending.FAILED, f"{self._name} sent no usable token. Check DYNAMIC_AGENTS_OAUTH2_TOKEN_URL.")
        if not _is_for(subject, token):
            raise NoToken(Ending.FAILED, f"{self._name} sent a token that does not name this task's owner.")
        self._grants[owner] = _Grant(token, asked_at + _lifetime(reply) - RENEW_EARLY_SECONDS)
        return token

    async def _ask(self, subject: str, scope: str | None) -> dict[str, Any]:
        form = {**self._form, "requested_subject": subject, **({"scope": scope} if scope else {})}
        try:
            async with (
                asyncio.timeout(self._timeout_seconds),
                self._http.stream("POST", self._url, data=form, timeout=None) as response,
            ):
                if not response.is_success:
                    raise self._refusal(response.status_code)
                return await read_reply(response)
        except TimeoutError:
            raise NoToken(Ending.UNAVAILABLE, f"{self._name} did not answer in {self._timeout_seconds:g} s.") from None
        except httpx.HTTPError as error:
            raise NoToken(Ending.UNAVAILABLE, f"{self._name} cannot be reached ({kind_of(error)}).") from None

    def _refusal(self, status: int) -> NoToken:
        """Whatever went wrong here, the agent has not been called, so even a gateway's error is safe to retry."""
        reason = f"{self._name} answered HTTP {status} when asked for the owner's token."
        if status in (502, 503, 504):
            return NoToken(Ending.UNAVAILABLE, reason)
        if status in (408, 429) or status >= 500:
            return NoToken(Ending.NOT_STARTED, reason)
        return NoToken(Ending.FAILED, f"{reason} {_ADVICE.get(status, 'Check DYNAMIC_AGENTS_OAUTH2_TOKEN_URL.')}")


def _is_for(subject: str, token: str) -> bool:
    """Keycloak tries the subject as a user name first, so a user named like the owner's id would get the run.

    The token came straight from Keycloak, and the agent checks its signature. An opaque one has no subject to compare.
    """
    parts = token.split(".")
    if len(parts) != 3:
        return True
    try:
        return json_object(base64url_decode(parts[1])).get("sub") == subject
    except ValueError:
        return False


def _lifetime(reply: dict[str, Any]) -> float:
    seconds = reply.get("expires_in")
    if not isinstance(seconds, int | float):
        return DEFAULT_LIFETIME_SECONDS
    return min(MAX_LIFETIME_SECONDS, max(0, seconds))
