"""Signing in at an OpenID Connect issuer: the authorization code flow, with PKCE."""

import base64
import hashlib
import hmac
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import quote_plus

import httpx
from pydantic import BaseModel, ValidationError

from app.kit.errors import Unauthorized, Unavailable
from app.kit.identity.caller import Caller
from app.kit.identity.eligibility import Eligibility
from app.kit.identity.oidc import OidcVerifier, discovery_url
from app.kit.settings import Settings, Url, reveal

Reply = TypeVar("Reply", bound=BaseModel)


def _hashed(text: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")


@dataclass(frozen=True)
class Attempt:
    """All of it derives from one random cookie, so any replica can finish it and a stranger can store nothing."""

    seed: str
    redirect_uri: str

    @property
    def state(self) -> str:
        return _hashed(f"state {self.seed}")

    @property
    def nonce(self) -> str:
        return _hashed(f"nonce {self.seed}")

    @property
    def verifier(self) -> str:
        return _hashed(f"verifier {self.seed}")


class _Endpoints(BaseModel):
    authorization_endpoint: Url
    token_endpoint: Url
    token_endpoint_auth_methods_supported: list[str] | None = None

    @property
    def takes_basic(self) -> bool:
        methods = self.token_endpoint_auth_methods_supported or []
        return "client_secret_basic" in methods or "client_secret_post" not in methods


class _Refusal(BaseModel):
    error: str
    error_description: str | None = None


class _Tokens(BaseModel):
    id_token: str


class OidcClient:
    def __init__(self, http: httpx.AsyncClient, settings: Settings, eligibility: Eligibility) -> None:
        self._http = http
        self._settings = settings
        self._eligibility = eligibility
        self.issuer = settings.oidc_issuer or ""
        self._client_id = settings.oidc_client_id or settings.oidc_audience or ""
        self._id_tokens = OidcVerifier(http, issuer=self.issuer, audience=self._client_id)
        self._endpoints: _Endpoints | None = None

    async def authorization_url(self, attempt: Attempt) -> str:
        request = {
            "response_type": "code",
            "client_id": self._client_id,
            "redirect_uri": attempt.redirect_uri,
            "scope": self._settings.oidc_scope,
            "state": attempt.state,
            "nonce": attempt.nonce,
            "code_challenge": _hashed(attempt.verifier),
            "code_challenge_method": "S256",
        }
        return str(httpx.URL((await self._discover()).authorization_endpoint).copy_merge_params(request))

    async def caller(self, attempt: Attempt, code: str, state: str) -> Caller:
        if not attempt.seed or not hmac.compare_digest(state.encode(), attempt.state.encode()):
            raise Unauthorized("This sign-in was not begun in this browser, or took too long. Try again.")
        claims = await self._id_tokens.claims(await self._redeem(attempt, code))
        if claims.get("nonce") != attempt.nonce:
            raise Unauthorized("The issuer's ID token belongs to another sign-in. Try again.")
        return self._eligibility.caller(claims)

    async def _redeem(self, attempt: Attempt, code: str) -> str:
        form = {
            "grant_type": "authorization_code",
            "code": code,
            "redirect_uri": attempt.redirect_uri,
            "code_verifier": attempt.verifier,
        }
        endpoints = await self._discover()
        secret, basic = reveal(self._settings.oidc_client_secret), None
        # The client is named in one place only: Okta refuses a request that names it in two.
        if not secret:
            form["client_id"] = self._client_id
        elif endpoints.takes_basic:
            basic = httpx.BasicAuth(quote_plus(self._client_id), quote_plus(secret))
        else:
            form |= {"client_id": self._client_id, "client_secret": secret}
        reply = await self._send(self._http.build_request("POST", endpoints.token_endpoint, data=form), basic)
        if reply.is_client_error:
            raise Unauthorized(
                f"The issuer refused the code ({_reason(reply)}). "
                "Try again, or check OIDC_CLIENT_ID and OIDC_CLIENT_SECRET."
            )
        return _read(reply, _Tokens).id_token

    async def _discover(self) -> _Endpoints:
        if self._endpoints is None:
            request = self._http.build_request("GET", discovery_url(self.issuer))
            self._endpoints = _read(await self._send(request), _Endpoints)
        return self._endpoints

    async def _send(self, request: httpx.Request, client: httpx.Auth | None = None) -> httpx.Response:
        try:
            return await self._http.send(request, auth=client)
        except httpx.HTTPError:
            raise Unavailable("The OIDC issuer cannot be reached.") from None


def _reason(reply: httpx.Response) -> str:
    try:
        refusal = _Refusal.model_validate_json(reply.content)
    except ValidationError:
        return f"HTTP {reply.status_code}"
    return ": ".join(filter(None, (refusal.error, refusal.error_description)))[:300]


def _read(reply: httpx.Response, shape: type[Reply]) -> Reply:
    try:
        return shape.model_validate_json(reply.content)
    except ValidationError:
        wanted = " and ".join(name for name, field in shape.model_fields.items() if field.is_required())
        raise Unavailable(f"The OIDC issuer answered HTTP {reply.status_code}, without {wanted}.") from None
