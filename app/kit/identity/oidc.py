"""What an OpenID Connect issuer publishes, and checking tokens against it."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Any

import httpx
import jwt
import structlog
from pydantic import BaseModel, ValidationError

from app.kit.errors import Unauthorized, Unavailable

FRESH_SECONDS = 300.0  # a key that the issuer has withdrawn is refused after this long
MAX_STALE_SECONDS = 3600.0  # or after this long, if the issuer cannot be reached
MIN_FETCH_GAP_SECONDS = 5.0  # anyone can send an unknown key id, and must not be able to flood the issuer
FETCH_SECONDS = 5.0

# Never HMAC: its key would be the published one, which everybody has.
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")

_WHY_REFUSED = {
    jwt.ExpiredSignatureError: "The bearer token has expired.",
    jwt.ImmatureSignatureError: "The bearer token is not valid yet.",
    jwt.InvalidAudienceError: "The bearer token is for another audience than OIDC_AUDIENCE.",
    jwt.InvalidIssuerError: "The bearer token is from another issuer than OIDC_ISSUER.",
    jwt.InvalidSignatureError: "The bearer token's signature is wrong.",
    jwt.MissingRequiredClaimError: "The bearer token must have the claims exp, iss, aud and sub.",
}

log = structlog.get_logger()


class OidcVerifier:
    def __init__(
        self, http: httpx.AsyncClient, *, issuer: str, audience: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.issuer = Issuer(http, issuer, clock)
        self._audience = audience

    async def claims(self, token: str) -> dict[str, Any]:
        """The claims of a valid token. Raises `Unauthorized`, or `Unavailable` if there is no key to judge it by."""
        try:
            header = jwt.get_unverified_header(token)
            if header.get("alg") not in ALGORITHMS:
                raise Unauthorized("The bearer token must be signed with an asymmetric algorithm.")
            key = await self.issuer.key(header.get("kid"))
            claims = jwt.decode(
                token,
                key,
                algorithms=[key.algorithm_name],
                issuer=self.issuer.url,
                audience=self._audience,
                # `iat` limits nothing, and checking it refuses new tokens when the issuer's clock is a little ahead.
                options={"require": ["exp", "iss", "aud", "sub"], "verify_iat": False},
            )
        except jwt.PyJWTError as error:
            raise Unauthorized(_WHY_REFUSED.get(type(error), "The bearer token is not a valid JWT.")) from None
        if not claims["sub"]:
            raise Unauthorized("The bearer token names no subject.")
        return claims


class IssuerMetadata(BaseModel):
    """The discovery document. An issuer at which nobody signs in needs only the first two fields."""

    issuer: str
    jwks_uri: str
    authorization_endpoint: str | None = None
    token_endpoint: str | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None


class _KeySet(BaseModel):
    keys: list[dict[str, Any]]


class Issuer:
    """Its metadata and signing keys, fetched together when first needed, and cached."""

    def __init__(self, http: httpx.AsyncClient, url: str, clock: Callable[[], float] = time.monotonic) -> None:
        self.url = url
        self._http = http
        self._clock = clock
        self._metadata: IssuerMetadata | None = None
        self._keys: list[jwt.PyJWK] = []
        self._fetched_at = self._tried_at = -math.inf
        self._problem: str | None = None  # why the last fetch failed
        self._fetching = asyncio.Lock()

    async def metadata(self) -> IssuerMetadata:
        if not (self._metadata and self._is_fresh()):
            await self._refresh()
        if self._metadata is None:
            raise Unavailable(self._problem)
        return self._metadata

    async def key(self, key_id: str | None) -> jwt.PyJWK:
        if not (self._cached(key_id) and self._is_fresh()):
            await self._refresh()
        if key := self._cached(key_id):
            return key
        if self._problem:
            raise Unavailable(f"The bearer token cannot be checked now. {self._problem}")
        raise Unauthorized("The bearer token is not signed with any of the issuer's keys.")

    def _is_fresh(self) -> bool:
        """While one request refreshes the cache, the others go on with what it has."""
        return self._clock() - self._fetched_at < FRESH_SECONDS or self._fetching.locked()

    def _cached(self, key_id: str | None) -> jwt.PyJWK | None:
        if self._clock() - self._fetched_at >= MAX_STALE_SECONDS:
            return None
        if key_id is None and len(self._keys) == 1:  # an issuer with one key need not name it
            return self._keys[0]
        return next((key for key in self._keys if key.key_id == key_id), None)

    async def _refresh(self) -> None:
        async with self._fetching:
            if self._clock() - self._tried_at < MIN_FETCH_GAP_SECONDS:
                return
            try:
                self._metadata, self._keys = await self._fetch()
                self._fetched_at, self._problem = self._clock(), None
            except Unavailable as error:
                self._problem = str(error)
                log.warning("oidc_keys_unavailable", problem=self._problem)
            self._tried_at = self._clock()

    async def _fetch(self) -> tuple[IssuerMetadata, list[jwt.PyJWK]]:
        try:
            async with asyncio.timeout(FETCH_SECONDS):
                document = await self._get(f"{self.url.rstrip('/')}/.well-known/openid-configuration")
                metadata = IssuerMetadata.model_validate_json(document)
                if metadata.issuer != self.url:
                    raise Unavailable("OIDC_ISSUER must be exactly the `issuer` in the issuer's discovery document.")
                key_set = _KeySet.model_validate_json(await self._get(metadata.jwks_uri))
            return metadata, jwt.PyJWKSet([key for key in key_set.keys if _is_for_signatures(key)]).keys
        except httpx.HTTPStatusError as error:
            raise Unavailable(f"The OIDC issuer answered HTTP {error.response.status_code}.") from None
        except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
            raise Unavailable(f"The OIDC issuer cannot be reached ({type(error).__name__}).") from None
        except (ValidationError, jwt.PyJWTError):
            raise Unavailable("The OIDC issuer publishes no usable keys. Check OIDC_ISSUER.") from None

    async def _get(self, url: str) -> bytes:
        return (await self._http.get(url)).raise_for_status().content


def _is_for_signatures(key: dict[str, Any]) -> bool:
    return key.get("kty") != "oct" and key.get("use", "sig") == "sig" and key.get("alg") in (None, *ALGORITHMS)


def client_auth_method(secret: str | None, offered: list[str] | None) -> str | None:
    """How a client sends its secret. None leaves Authlib's default, which is Basic authentication."""
    only_post = offered and "client_secret_post" in offered and "client_secret_basic" not in offered
    return "client_secret_post" if secret and only_post else None
