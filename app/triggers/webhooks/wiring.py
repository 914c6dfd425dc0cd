"""Builds the providers and the credentials that the settings describe."""

from collections.abc import Mapping

import httpx

from app.kit.errors import CannotStart
from app.kit.identity.oidc import OidcVerifier
from app.kit.secrets.vault import Vault
from app.kit.settings import Settings, reveal
from app.senders.provider import Provider
from app.senders.providers import load_providers
from app.triggers.webhooks.credentials import Credentials


def enabled_providers(settings: Settings) -> Mapping[str, Provider]:
    known = load_providers(settings.webhook_providers_file, settings.webhook_replay_window_seconds)
    if settings.enabled_webhook_providers is None:
        return known
    wanted = [name.lower() for name in settings.enabled_webhook_providers]
    if unknown := [name for name in wanted if name not in map(str.lower, known)]:
        raise CannotStart(f"ENABLED_WEBHOOK_PROVIDERS: {unknown[0]!r} is not one of {', '.join(known)}")
    return {name: known[name] for each in wanted for name in known if name.lower() == each}


def sender_credentials(settings: Settings, vault: Vault, http: httpx.AsyncClient) -> Credentials:
    url, audience = settings.oidc_issuer, settings.oidc_audience
    issuer = OidcVerifier(http, issuer=url, audience=audience) if url and audience else None
    return Credentials(vault, reveal(settings.webhook_secret), settings.webhook_named_secrets or {}, issuer)
