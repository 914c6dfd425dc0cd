"""Machines' tokens, which have no email. The operator names each by its issuer, its audience and exact claims."""

from collections.abc import Mapping
from typing import Any

import httpx
import jwt
from starlette.requests import Request

from app.kit.errors import CannotStart, Forbidden
from app.kit.identity.caller import Caller
from app.kit.identity.oidc import OidcVerifier
from app.kit.settings import ServiceAccount, Settings

# Tasks belong to an email, so each account gets one. Nobody can register or receive mail at `.invalid` (RFC 2606).
DOMAIN = "@service-account.invalid"
GITHUB = "https://token.actions.githubusercontent.com"
# Any repository on GitHub can get a token with any audience, and with any value for its other claims.
_GITHUB_SOURCES = ("repository_id", "repository", "repository_owner_id", "repository_owner", "workflow_ref", "sub")


def is_service_account(email: str) -> bool:
    return email.lower().endswith(DOMAIN)


def service_accounts(settings: Settings) -> dict[str, ServiceAccount]:
    """By email."""
    return {name + DOMAIN: account for name, account in (settings.oidc_service_accounts or {}).items()}


class ServiceAccounts:
    def __init__(self, settings: Settings, http: httpx.AsyncClient) -> None:
        self._settings = settings
        self._accounts = service_accounts(settings)
        for email, account in self._accounts.items():
            _require_specific(email, account)
        self._verifiers = {
            (issuer, audience): OidcVerifier(http, issuer=issuer, audience=audience)
            for issuer, audience in map(self._issuer_and_audience, self._accounts.values())
        }

    async def caller(self, token: str, request: Request) -> Caller | None:
        """None if the token is to be judged as a person's."""
        if not self._accounts:
            return None
        try:  # these claims only choose the account, whose verifier then checks the same token
            claims = jwt.decode(token, options={"verify_signature": False})
        except jwt.PyJWTError:
            return None
        if (email := self._match(claims)) is None:
            return None
        account = self._accounts[email]
        await self._verifiers[self._issuer_and_audience(account)].claims(token)
        if account.read_only and not _only_reads(request):
            raise Forbidden(f"The service account {_name(email)} may only read, and apply as a dry run.")
        is_admin = not set(account.groups).isdisjoint(self._settings.oidc_admin_groups)
        # Runs exchange the subject for a token at our issuer, where another issuer's would name a stranger.
        subject = claims["sub"] if account.issuer == self._settings.oidc_issuer else email
        return Caller(email, subject, is_admin, frozenset(account.groups), account.read_only)

    def _match(self, claims: Mapping[str, Any]) -> str | None:
        issuer, audience = claims.get("iss"), claims.get("aud")
        listed = {email: each for email, each in self._accounts.items() if each.issuer == issuer}
        if not listed or (issuer == self._settings.oidc_issuer and claims.get("email")):
            return None
        matching = {
            email: account.claims.items()
            for email, account in listed.items()
            if self._issuer_and_audience(account)[1] in (audience if isinstance(audience, list) else [audience])
            and all(claims.get(name) == value for name, value in account.claims.items())
        }
        if not matching:
            raise Forbidden("The token's audience and claims match no account in OIDC_SERVICE_ACCOUNTS.")
        narrowest = [email for email, own in matching.items() if all(own >= other for other in matching.values())]
        if len(narrowest) != 1:
            raise Forbidden("The token matches several accounts in OIDC_SERVICE_ACCOUNTS equally well.")
        return narrowest[0]

    def _issuer_and_audience(self, account: ServiceAccount) -> tuple[str, str]:
        return account.issuer, account.audience or self._settings.oidc_audience or ""


def _name(email: str) -> str:
    return email.removesuffix(DOMAIN)


def _require_specific(email: str, account: ServiceAccount) -> None:
    where = f"OIDC_SERVICE_ACCOUNTS.{_name(email)}.claims"
    if account.issuer.startswith(GITHUB) and account.claims.keys().isdisjoint(_GITHUB_SOURCES):
        raise CannotStart(f"{where}: any repository could match; add one of {', '.join(_GITHUB_SOURCES)}")
    if account.claims.keys() <= {"iss", "aud"}:
        raise CannotStart(f"{where}: any client of the issuer could match; add one such as client_id or sub")


def _only_reads(request: Request) -> bool:
    dry_run = [value.lower() for value in request.query_params.getlist("dry_run")] == ["true"]
    return request.method == "GET" or (dry_run and request.scope["path"] == "/api/v1/apply")
