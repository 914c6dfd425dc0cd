"""Which of an issuer's accounts may use the service, and which are admins."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from app.kit.errors import CannotStart, Forbidden, Unauthorized
from app.kit.identity.caller import Caller
from app.kit.identity.service_accounts import is_service_account
from app.kit.settings import Settings


@dataclass(frozen=True)
class Eligibility:
    """With neither groups nor domains, everyone may."""

    groups_claim: str
    admin_groups: list[str]
    groups: list[str]
    domains: list[str]

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """There is no default: at many issuers, anybody can get an account."""
        groups, domains = sorted(settings.oidc_eligible_groups), sorted(settings.oidc_eligible_domains)
        if not (groups or domains or settings.oidc_eligible_everyone):
            raise CannotStart(
                "Say which accounts at OIDC_ISSUER may use the service: "
                "set OIDC_ELIGIBLE_GROUPS, OIDC_ELIGIBLE_DOMAINS or OIDC_ELIGIBLE_EVERYONE=true"
            )
        return cls(settings.oidc_groups_claim, sorted(settings.oidc_admin_groups), groups, domains)

    def describe(self) -> str:
        members = [f"the group {group}" for group in self.groups]
        return ", ".join([*members, *(f"verified emails at {domain}" for domain in self.domains)]) or "every account"

    def caller(self, claims: Mapping[str, Any]) -> Caller:
        email, mark = claims.get("email"), claims.get("email_verified")
        verified = str(mark).lower() == "true"  # Cognito sends a string
        # Tasks belong to an email, so one that its user merely typed in must not count.
        if not isinstance(email, str) or not email or not (verified or mark is None):
            raise Unauthorized("The token has no verified email claim.")
        if is_service_account(email):
            raise Forbidden("Only a service account may have an email at this domain.")
        groups = self._groups_in(claims)
        is_admin = not groups.isdisjoint(self.admin_groups)
        if (self.groups or self.domains) and not is_admin and groups.isdisjoint(self.groups):
            self._require_domain(email, verified=verified)
        return Caller(email, claims["sub"], is_admin, frozenset(groups))

    def _require_domain(self, email: str, *, verified: bool) -> None:
        _, at, domain = email.rpartition("@")
        if not (at and domain.lower() in self.domains):
            rules = {"OIDC_ELIGIBLE_GROUPS": self.groups, "OIDC_ELIGIBLE_DOMAINS": self.domains}
            named = " or ".join(name for name, values in rules.items() if values)
            raise Forbidden(f"Your account may not use autonomous agents: it is not in {named}.")
        if not verified:  # here the email is the only proof, so the issuer's silence is not enough
            raise Forbidden("OIDC_ELIGIBLE_DOMAINS admits only verified emails, and the token has no email_verified.")

    def _groups_in(self, claims: Mapping[str, Any]) -> set[str]:
        name = self.groups_claim
        found: Any = claims
        for part in [name] if name in claims else name.split("."):  # a URL-named claim, or realm_access.roles
            found = found.get(part) if isinstance(found, Mapping) else None
        return {group for group in (found if isinstance(found, list) else [found]) if isinstance(group, str)}
