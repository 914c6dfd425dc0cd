from dataclasses import dataclass

from app.kit.errors import Forbidden


@dataclass(frozen=True)
class Caller:
    email: str
    subject: str | None
    is_admin: bool
    groups: frozenset[str] = frozenset()  # from the OIDC issuer; the CAIPE UI's headers name none

    @property
    def scope(self) -> str | None:
        """The owner whose things this caller may list, or None for everyone's."""
        return None if self.is_admin else self.email

    def owns(self, owner_id: str | None) -> bool:
        return owner_id is not None and owner_id.lower() == self.email.lower()

    def may_access(self, owner_id: str | None) -> bool:
        return self.is_admin or self.owns(owner_id)

    def require_access(self, owner_id: str | None) -> None:
        if not self.may_access(owner_id):
            raise Forbidden("This belongs to another owner.")

    def require_admin(self) -> None:
        if not self.is_admin:
            raise Forbidden("Only an admin may do this.")
