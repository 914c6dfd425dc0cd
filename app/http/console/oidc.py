"""Signing in at an OpenID Connect issuer: the authorization code flow, with PKCE. Imported only if there is one."""

import hmac
from typing import Any

import httpx
import httpx2
from authlib.integrations.base_client import OAuthError
from authlib.integrations.httpx_client import AsyncOAuth2Client

from app.http.console.sessions import Login
from app.kit.errors import Unauthorized, Unavailable
from app.kit.identity.eligibility import Eligibility
from app.kit.identity.oidc import OidcVerifier, client_auth_method
from app.kit.settings import Settings, reveal


class OidcClient:
    """A sign-in's secrets all derive from one random `seed`, so nothing is stored and any replica can finish it."""

    def __init__(self, http: httpx.AsyncClient, settings: Settings, eligibility: Eligibility) -> None:
        self._settings = settings
        self._eligibility = eligibility
        self._client_id = settings.oidc_client_id or settings.oidc_audience or ""
        self._id_tokens = OidcVerifier(http, issuer=settings.oidc_issuer or "", audience=self._client_id)

    async def authorization_url(self, seed: str, redirect_uri: str) -> tuple[str, str]:
        """Where to send the browser, and the `state` that it will bring back."""
        endpoint = (await self._id_tokens.issuer.metadata()).authorization_endpoint
        if not endpoint or not endpoint.startswith(("https://", "http://")):
            raise Unavailable("The OIDC issuer has no authorization_endpoint, so nobody can sign in there.")
        async with await self._oauth() as oauth:
            return oauth.create_authorization_url(
                endpoint,
                state=_derive(seed, "state"),
                code_verifier=_derive(seed, "verifier"),
                nonce=_derive(seed, "nonce"),
                redirect_uri=redirect_uri,
                scope=self._settings.oidc_scope,
            )

    async def redeem(self, seed: str, redirect_uri: str, code: str, state: str) -> Login:
        if not seed or not hmac.compare_digest(state.encode(), _derive(seed, "state").encode()):
            raise Unauthorized("This sign-in was not begun in this browser, or took too long. Try again.")
        verifier = _derive(seed, "verifier")
        tokens = await self._tokens("authorization_code", code=code, redirect_uri=redirect_uri, code_verifier=verifier)
        if not tokens.get("id_token"):
            raise Unavailable("The OIDC issuer sent no ID token. Check that OIDC_SCOPE has openid.")
        claims = await self._id_tokens.claims(tokens["id_token"])
        if claims.get("nonce") != _derive(seed, "nonce"):
            raise Unauthorized("The issuer's ID token belongs to another sign-in. Try again.")
        return Login(self._eligibility.caller(claims), tokens.get("refresh_token"))

    async def refresh(self, login: Login) -> Login:
        """The person as the issuer knows them now. Raises `Unauthorized` or `Forbidden` if they have lost access."""
        caller, tokens = login.caller, await self._tokens("refresh_token", refresh_token=login.refresh_token)
        if tokens.get("id_token"):  # without one, we learn only that the account is still there
            caller = self._eligibility.caller(await self._id_tokens.claims(tokens["id_token"]))
        if caller.subject != login.caller.subject:
            raise Unauthorized("The issuer's ID token names another account.")
        return Login(caller, tokens.get("refresh_token") or login.refresh_token)

    async def _tokens(self, grant_type: str, **form: Any) -> dict[str, Any]:
        endpoint = (await self._id_tokens.issuer.metadata()).token_endpoint
        try:
            async with await self._oauth() as oauth:
                tokens = await oauth.fetch_token(endpoint, grant_type=grant_type, **form)
        except OAuthError as error:
            refused = "code" if "code" in form else "refresh token"
            reason = f"{error.error}: {error.description}".removesuffix(": ")[:300]
            advice = "Try again, or check OIDC_CLIENT_ID and OIDC_CLIENT_SECRET."
            raise Unauthorized(f"The issuer refused the {refused} ({reason}). {advice}") from None
        except (httpx2.HTTPError, ValueError):
            tokens = None
        if not (tokens and tokens.get("access_token")):
            raise Unavailable("The OIDC issuer cannot be reached, or sent no token.")
        return tokens

    async def _oauth(self) -> AsyncOAuth2Client:
        """A new one each time, since it keeps the last person's tokens."""
        secret = reveal(self._settings.oidc_client_secret)
        offered = (await self._id_tokens.issuer.metadata()).token_endpoint_auth_methods_supported
        method = client_auth_method(secret, offered)
        return AsyncOAuth2Client(self._client_id, secret, method, code_challenge_method="S256")


def _derive(seed: str, name: str) -> str:
    return hmac.new(seed.encode(), name.encode(), "sha256").hexdigest()
