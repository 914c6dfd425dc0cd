"""Access tokens that act as a task's owner, from Keycloak's token exchange. They are held in memory only."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import httpx
import jwt
from cachetools import TLRUCache

from app.agents.bodies import read_json, read_refusal
from app.agents.http import FITS_A_HEADER, kind_of, origin
from app.agents.interface import CallError, Ending, Owner
from app.agents.refusals import BUSY, error_in, quote, retry_after
from app.agents.text import as_sentences
from app.kit.concurrency.batching import SingleFlight
from app.kit.settings import Settings, reveal

MAX_EXCHANGE_SECONDS = 15.0
DEFAULT_LIFETIME_SECONDS = 300.0
MAX_LIFETIME_SECONDS = 3600.0
RENEW_EARLY_SECONDS = 30.0
MAX_CACHED_TOKENS = 10_000

_CHECK_URL = "Check DYNAMIC_AGENTS_OAUTH2_TOKEN_URL."
_FEATURES = "The exchange needs both of Keycloak's features token-exchange and admin-fine-grained-authz:v1."
_ADVICE = {
    400: f"Check DYNAMIC_AGENTS_OAUTH2_AUDIENCE and _SCOPE. {_FEATURES}",
    401: "Check DYNAMIC_AGENTS_OAUTH2_CLIENT_ID and _CLIENT_SECRET.",
    403: (
        "Either the owner's account is gone, or this service may not act for users or for the audience: "
        "a client that was set up for CAIPE 0.6.0 may only act as itself."
    ),
    500: _FEATURES,  # Keycloak's answer when only token-exchange is on
    501: _FEATURES,
}


@dataclass(frozen=True)
class _CachedToken:
    token: str = field(repr=False)
    renew_at: float


class OwnerTokens:
    def __init__(
        self,
        http: httpx.AsyncClient,
        settings: Settings,
        audience: str,
        scope: str | None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._http = http
        self._url = settings.dynamic_agents_oauth2_token_url or ""
        self._name = f"Keycloak at {origin(self._url)}"
        self._form = {
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "client_id": settings.dynamic_agents_oauth2_client_id,
            "client_secret": reveal(settings.dynamic_agents_oauth2_client_secret),
            "requested_token_type": "urn:ietf:params:oauth:token-type:access_token",
            "audience": audience,
            **({"scope": scope} if scope else {}),
        }
        self._timeout = min(settings.dynamic_agents_timeout_seconds, MAX_EXCHANGE_SECONDS)
        self._step_scopes = frozenset(settings.step_scopes)
        self._clock = clock
        self._cache = TLRUCache[Owner, _CachedToken](MAX_CACHED_TOKENS, lambda _, cached, _now: cached.renew_at, clock)
        self._exchanges = SingleFlight[Owner, str]()

    async def token_for(self, owner: Owner) -> str:
        """Raises `CallError`. There is no other identity to fall back on."""
        if not owner.subject:
            reason = "This task does not record its owner's account, so it cannot act as them."
            raise CallError(Ending.FAILED, f"{reason} An admin can hand it over.")
        if cached := self._cache.get(owner):
            return cached.token
        return await self._exchanges.run(owner, partial(self._exchange, owner, owner.subject))

    def forget(self, owner: Owner, token: str | None = None) -> None:
        """If `token` is given, a newer one that another run has fetched meanwhile is kept."""
        if (cached := self._cache.get(owner)) and token in (None, cached.token):
            self._cache.pop(owner, None)

    async def _exchange(self, owner: Owner, subject: str) -> str:
        asked_at = self._clock()
        body = await self._request(subject, owner.scope)
        token = body.get("access_token")
        if not isinstance(token, str) or not FITS_A_HEADER.fullmatch(token):
            raise CallError(Ending.FAILED, f"{self._name} sent no usable token. {_CHECK_URL}")
        claims = _claims(token)
        # Keycloak tries the subject as a user name first, so a user named like the owner's id would get the run.
        if claims is not None and claims.get("sub") != subject:
            raise CallError(Ending.FAILED, f"{self._name} sent a token that does not name this task's owner.")
        if owner.scope:
            self._check_narrowed(owner.scope, _scopes_in(body) | _scopes_in(claims or {}))
        self._cache[owner] = _CachedToken(token, asked_at + _lifetime(body) - RENEW_EARLY_SECONDS)
        return token

    def _check_narrowed(self, asked: str, granted: set[str]) -> None:
        """Keycloak adds a client's default scopes to whatever is asked for."""
        if extra := granted & self._step_scopes - set(asked.split()):
            reason = f"{self._name} sent a token that also holds {', '.join(sorted(extra))}, beyond the step's scope."
            raise CallError(Ending.FAILED, f"{reason} Make each of STEP_SCOPES an optional client scope.")

    async def _request(self, subject: str, scope: str | None) -> dict[str, Any]:
        form = {**self._form, "requested_subject": subject, **({"scope": scope} if scope else {})}
        try:
            async with (
                asyncio.timeout(self._timeout),
                self._http.stream("POST", self._url, data=form, timeout=None) as response,
            ):
                if not response.is_success:
                    raise self._refusal(response, await read_refusal(response))
                return await read_json(response)
        except TimeoutError:
            raise CallError(Ending.UNAVAILABLE, f"{self._name} did not answer in {self._timeout:g} s.") from None
        except httpx.HTTPError as error:
            raise CallError(Ending.UNAVAILABLE, f"{self._name} cannot be reached ({kind_of(error)}).") from None

    def _refusal(self, response: httpx.Response, body: dict[str, Any]) -> CallError:
        """Whatever went wrong here, the agent has not been called, so even a gateway's error is safe to retry."""
        status = response.status_code
        reason = as_sentences(
            f"{self._name} answered HTTP {status} when asked for the owner's token.",
            quote(error_in(body), self._form["client_secret"]),
            _ADVICE.get(status, ""),
        )
        if status in (*BUSY, 502, 504):
            return CallError(Ending.UNAVAILABLE, reason, retry_after(response))
        if status == 408 or status >= 500:
            return CallError(Ending.NOT_STARTED, reason)
        return CallError(Ending.FAILED, reason if status in _ADVICE else f"{reason} {_CHECK_URL}")


def _claims(token: str) -> dict[str, Any] | None:
    """None for an opaque token. It came straight from Keycloak, and the agent checks its signature."""
    try:
        return jwt.decode(token, options={"verify_signature": False}) if token.count(".") == 2 else None
    except jwt.PyJWTError:
        return {}


def _scopes_in(fields: dict[str, Any]) -> set[str]:
    scopes = fields.get("scope") or fields.get("scp")
    return set(map(str, scopes)) if isinstance(scopes, list) else set(str(scopes or "").split())


def _lifetime(body: dict[str, Any]) -> float:
    seconds = body.get("expires_in")
    return min(MAX_LIFETIME_SECONDS, max(0, seconds)) if isinstance(seconds, int | float) else DEFAULT_LIFETIME_SECONDS
