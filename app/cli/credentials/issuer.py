"""An OAuth client at an OpenID Connect issuer. Imported only when a token must be fetched."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import httpx2
from authlib.integrations.base_client import OAuthError
from authlib.integrations.httpx_client import OAuth2Client

from app.cli.credentials.tokens import require_tls
from app.cli.output import Exit, Failure
from app.kit.identity.oidc import client_auth_method

DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
TIMEOUT_SECONDS = 30
POLL_SECONDS = 5  # RFC 8628's default, and what `slow_down` adds

Tokens = dict[str, Any]


class Refused(Failure):
    def __init__(self, error: str | None, description: str | None) -> None:
        reason = f"{error}: {description}" if description else str(error)
        super().__init__(Exit.DENIED, f"The issuer refused ({reason[:300]}).")
        self.error = error


class IssuerClient:
    def __init__(self, url: str, client_id: str, secret: str | None = None) -> None:
        self._url, self._client_id, self._secret = require_tls(url), client_id, secret
        with self._explained():
            discovery = f"{url.rstrip('/')}/.well-known/openid-configuration"
            self._metadata = dict(httpx2.get(discovery, timeout=TIMEOUT_SECONDS).raise_for_status().json())

    def tokens(self, grant_type: str, **form: Any) -> Tokens:
        with self._explained(), self._oauth() as oauth:
            tokens = oauth.fetch_token(self._endpoint("token"), grant_type=grant_type, **form)
        if not tokens.get("access_token"):
            raise Failure(Exit.UNAVAILABLE, f"The issuer {self._url} sent no token.")
        return dict(tokens)

    def device_tokens(
        self, scope: str, audience: str, show: Callable[[str, str], None], sleep: Callable[[float], None] = time.sleep
    ) -> Tokens:
        """The device flow (RFC 8628), of which Authlib has only the server. `show` gets an address and a code."""
        with self._explained():
            form = {"client_id": self._client_id, "scope": scope, "audience": audience}
            began = dict(httpx2.post(self._endpoint("device_authorization"), data=form, timeout=TIMEOUT_SECONDS).json())
            if "error" in began:
                raise Refused(began["error"], began.get("error_description"))
            address = began.get("verification_uri_complete") or began["verification_uri"]
            user_code, device_code = began["user_code"], began["device_code"]
            interval, remaining = max(float(began.get("interval", POLL_SECONDS)), 1), float(began["expires_in"])
        show(address, user_code)
        while (remaining := remaining - interval) > 0:
            sleep(interval)
            try:
                return self.tokens(DEVICE_GRANT, device_code=device_code)
            except Refused as refusal:
                if refusal.error not in ("authorization_pending", "slow_down"):
                    raise
                interval += POLL_SECONDS if refusal.error == "slow_down" else 0
        raise Failure(Exit.DENIED, "The code expired before anyone confirmed it.")

    def revoke(self, refresh_token: str) -> None:
        with self._explained(), self._oauth() as oauth:
            oauth.revoke_token(self._endpoint("revocation"), refresh_token, "refresh_token").raise_for_status()

    def _endpoint(self, name: str) -> str:
        if not isinstance(url := self._metadata.get(f"{name}_endpoint"), str):
            raise Failure(Exit.INVALID, f"The issuer {self._url} has no {name}_endpoint.")
        return require_tls(url)

    def _oauth(self) -> OAuth2Client:
        method = client_auth_method(self._secret, self._metadata.get("token_endpoint_auth_methods_supported"))
        return OAuth2Client(self._client_id, self._secret, method, timeout=TIMEOUT_SECONDS)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OAuthError as error:
            raise Refused(error.error, error.description) from None
        except httpx2.HTTPStatusError as error:
            status = error.response.status_code
            raise Failure(Exit.UNAVAILABLE, f"The issuer {self._url} answered HTTP {status}.") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            problem = type(error).__name__
            raise Failure(Exit.UNAVAILABLE, f"The issuer {self._url} did not answer ({problem}).") from None
        except (ValueError, KeyError, TypeError):
            raise Failure(Exit.UNAVAILABLE, f"{self._url} does not answer as an OIDC issuer does.") from None
