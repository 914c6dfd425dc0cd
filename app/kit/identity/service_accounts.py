"""Machines' tokens, which have no email. The operator names each by its issuer and exact claims."""

from app.kit.settings import ServiceAccount, Settings

# Tasks belong to an email, so each account gets one. Nobody can register or receive mail at `.invalid` (RFC 2606).
DOMAIN = "@service-account.invalid"


def is_service_account(email: str) -> bool:
    return email.lower().endswith(DOMAIN)


def service_accounts(settings: Settings) -> dict[str, ServiceAccount]:
    """By email."""
    return {name + DOMAIN: account for name, account in (settings.oidc_service_accounts or {}).items()}
