"""The ways in which a request proves who sent it."""

import hmac
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

import httpx
import structlog
from starlette.requests import Request

from app.kit.errors import CannotStart, Forbidden, Unauthorized
from app.kit.identity.caller import Caller
from app.kit.identity.eligibility import Eligibility
from app.kit.identity.oidc import OidcVerifier
from app.kit.identity.proxies import TrustedProxies
from app.kit.identity.service_accounts import ServiceAccounts
from app.kit.ports import LOOPBACK_HOSTS
from app.kit.settings import Settings

Authenticator = Callable[[Request], Awaitable[Caller]]

EMAIL_HEADER = "x-authenticated-user-email"
LOCAL_USER = Caller("dev@localhost", "dev", is_admin=True)

log = structlog.get_logger()


@dataclass(frozen=True)
class ProxyAuthenticator:
    proxies: TrustedProxies

    async def __call__(self, request: Request) -> Caller:
        await self.require_trusted_peer(request)
        headers = request.headers
        if not (email := headers.get(EMAIL_HEADER)):
            raise Unauthorized("The request has no X-Authenticated-User-Email header.")
        is_admin = headers.get("x-authenticated-user-is-admin", "").lower() == "true"
        return Caller(email, headers.get("x-authenticated-user-sub") or None, is_admin)

    async def require_trusted_peer(self, request: Request) -> None:
        """Judges the socket's peer. A forwarded address would be only the sender's own word."""
        peer = request.client.host if request.client else None
        if not (peer and await self.proxies.include(peer)):
            log.warning("untrusted_proxy_refused", peer=peer)
            raise Forbidden(f"This port believes only the CAIPE UI, and {peer} is not among TRUSTED_PROXIES.")


def bearer(headers: Mapping[str, str]) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise Unauthorized("The request has no bearer token in its Authorization header.")
    return token.strip()


@dataclass(frozen=True)
class LocalAuthenticator:
    token: str

    async def __call__(self, request: Request) -> Caller:
        if not hmac.compare_digest(bearer(request.headers).encode(), self.token.encode()):
            raise Unauthorized("The bearer token is not this server's local token.")
        return LOCAL_USER


@dataclass(frozen=True)
class OidcAuthenticator:
    verifier: OidcVerifier
    eligibility: Eligibility
    service_accounts: ServiceAccounts

    async def __call__(self, request: Request) -> Caller:
        token = bearer(request.headers)
        machine = await self.service_accounts.caller(token, request)
        return machine or self.eligibility.caller(await self.verifier.claims(token))


def oidc_authenticator(settings: Settings, http: httpx.AsyncClient) -> OidcAuthenticator | None:
    """None unless a port lets the issuer's users in. An issuer can also be set for webhooks' tokens alone."""
    if not (settings.oidc_issuer and settings.oidc_audience and (settings.auth_mode == "oidc" or settings.public_port)):
        return None
    verifier = OidcVerifier(http, issuer=settings.oidc_issuer, audience=settings.oidc_audience)
    return OidcAuthenticator(verifier, Eligibility.of(settings), ServiceAccounts(settings, http))


def main_authenticator(settings: Settings, oidc: OidcAuthenticator | None) -> Authenticator:
    if settings.auth_mode == "proxy":
        return ProxyAuthenticator(TrustedProxies(settings.trusted_proxies))
    if settings.auth_mode == "local":
        if not settings.local_token or not (settings.host in LOOPBACK_HOSTS or settings.local_in_container):
            raise CannotStart("AUTH_MODE=local needs LOCAL_TOKEN and a loopback HOST; `autonomous dev` sets both")
        return LocalAuthenticator(settings.local_token.get_secret_value())
    if oidc is None:
        raise CannotStart(
            "OIDC_ISSUER and OIDC_AUDIENCE are required with AUTH_MODE=oidc; "
            "behind the CAIPE UI, set AUTH_MODE=proxy to trust its identity headers"
        )
    return oidc
