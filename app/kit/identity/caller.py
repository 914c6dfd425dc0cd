from dataclasses import dataclass


@dataclass(frozen=True)
class Caller:
    email: str
    subject: str | None
    is_admin: bool
    groups: frozenset[str] = frozenset()  # from the OIDC issuer; the CAIPE UI's headers name none
    read_only: bool = False  # a service account that may apply only as a dry run

    def owns(self, owner_id: str | None) -> bool:
        return owner_id is not None and owner_id.lower() == self.email.lower()
