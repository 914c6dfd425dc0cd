"""The ways in which a request proves who sent it."""

import hmac
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import httpx
from fastapi import Depends, Query, Request

from app.errors import CannotStart, Forbidden, Unauthorized
from app.identity.caller import Caller
from app.identity.oidc import OidcVerifier
from app.settings import Settings

Authenticator = Callable[[Mapping[str, str]], Awaitable[Caller]]

EMAIL_HEADER = "x-authenticated-user-email"
LOCAL_USER = Caller("dev@localhost", "dev", is_admin=True)
LOOPBACK = ("127.0.0.1", "::1", "localhost")


async def trust_proxy(headers: Mapping[str, str]) -> Caller:
    if not (email := headers.get(EMAIL_HEADER)):
        raise Unauthorized("The request has no X-Authenticated-User-Email header.")
    is_admin = headers.get("x-authenticated-user-is-admin", "").lower() == "true"
    return Caller(email, headers.get("x-authenticated-user-sub") or None, is_admin)


def bearer(headers: Mapping[str, str]) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise Unauthorized("The request has no bearer token in its Authorization header.")
    return token.strip()


@dataclass(frozen=True)
class LocalAuthenticator:
    token: str

    async def __call__(self, headers: Mapping[str, str]) -> Caller:
        if not hmac.compare_digest(bearer(headers).encode(), self.token.encode()):
            raise Unauthorized("The bearer token is not this server's local token.")
        return LOCAL_USER


@dataclass(frozen=True)
class OidcAuthenticator:
    verifier: OidcVerifier
    settings: Settings

    async def __call__(self, headers: Mapping[str, str]) -> Caller:
        return self.caller(await self.verifier.claims(bearer(headers)))

    def caller(self, claims: Mapping[str, Any]) -> Caller:
        email = claims.get("email")
        # Tasks belong to an email, so one that its user merely typed in must not count.
        if not isinstance(email, str) or not email or claims.get("email_verified") in (False, "false"):
            raise Unauthorized("The token has no verified email claim.")
        groups = self._groups(claims)
        is_admin = not groups.isdisjoint(self.settings.oidc_admin_groups)
        eligible = self.settings.oidc_eligible_groups
        if eligible and not is_admin and groups.isdisjoint(eligible):
            raise Forbidden("You are in no group that may use autonomous agents (OIDC_ELIGIBLE_GROUPS).")
        return Caller(email, claims["sub"], is_admin)

    def _groups(self, claims: Mapping[str, Any]) -> set[str]:
        name = self.settings.oidc_groups_claim
        found: Any = claims
        for part in [name] if name in claims else name.split("."):  # a URL-named claim, or realm_access.roles
            found = found.get(part) if isinstance(found, Mapping) else None
        return {group for group in (found if isinstance(found, list) else [found]) if isinstance(group, str)}


def oidc_authenticator(settings: Settings, http: httpx.AsyncClient) -> OidcAuthenticator | None:
    if not (settings.oidc_issuer and settings.oidc_audience):
        return None
    return OidcAuthenticator(OidcVerifier(http, issuer=settings.oidc_issuer, audience=settings.oidc_audience), settings)


def main_authenticator(settings: Settings, oidc: OidcAuthenticator | None) -> Authenticator:
    if settings.auth_mode == "proxy":
        return trust_proxy
    if settings.auth_mode == "local":
        if not settings.local_token or not (settings.host in LOOPBACK or settings.local_in_container):
            raise CannotStart("AUTH_MODE=local needs LOCAL_TOKEN and a loopback HOST; `autonomous dev` sets both")
        return LocalAuthenticator(settings.local_token.get_secret_value())
    if oidc is None:
        raise CannotStart(
            "OIDC_ISSUER and OIDC_AUDIENCE are required with AUTH_MODE=oidc; "
            "behind the CAIPE UI, set AUTH_MODE=proxy to trust its identity headers"
        )
    return oidc


async def current_caller(request: Request) -> Caller:
    """Worked out once for each request."""
    authenticate: Authenticator = request.app.state.authenticate
    caller: Caller = getattr(request.state, "caller", None) or await authenticate(request.headers)
    request.state.caller = caller
    return caller


Mine = Annotated[bool, Query(description="For an admin: only their own.")]
CurrentCaller = Annotated[Caller, Depends(current_caller)]
