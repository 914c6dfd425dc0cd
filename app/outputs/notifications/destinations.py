"""Where notifications may go. A task only ever names a destination, so its owner cannot aim the service at a URL."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, SecretStr, TypeAdapter, ValidationError, field_validator

from app.definitions.tasks.models import Notify
from app.kit.errors import BadRequest, CannotStart
from app.kit.settings import Settings, Url, reveal
from app.kit.validation import explain, in_words

# Narrower than the standard: `%`, `!` and quotes could have a relay pass the mail on to another domain.
ADDRESS = r"[A-Za-z0-9._+'-]+@[A-Za-z0-9.-]+"
SIGNING_SECRET = r"whsec_([A-Za-z0-9+/]{4}){8,}([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"


class _Destination(BaseModel, extra="forbid"):
    owners: list[str] | None = None

    def is_open_to(self, owner: str | None) -> bool:
        return self.owners is None or (owner or "").lower() in map(str.lower, self.owners)


class SlackDestination(_Destination):
    type: Literal["slack"]
    url: Url = Field(repr=False)


class WebhookDestination(_Destination):
    type: Literal["webhook"]
    url: Url = Field(repr=False)
    secret: SecretStr

    @field_validator("secret")
    @classmethod
    def _usable(cls, secret: SecretStr) -> SecretStr:
        if not re.fullmatch(SIGNING_SECRET, secret.get_secret_value()):
            raise ValueError("must be whsec_ and at least 24 bytes in base64")
        return secret


class EmailDestination(_Destination):
    type: Literal["email"]
    address: Annotated[str, Field(pattern=f"^{ADDRESS}$"), in_words("must be an email address")]


Destination = Annotated[SlackDestination | WebhookDestination | EmailDestination, Field(discriminator="type")]


@dataclass(frozen=True)
class Destinations:
    named: Mapping[str, Destination]
    email_domains: frozenset[str]

    @classmethod
    def of(cls, settings: Settings) -> Self:
        try:
            named = TypeAdapter(dict[str, Destination]).validate_json(reveal(settings.notify_destinations) or "{}")
        except ValidationError as error:
            problem = explain(error.errors(), shape=dict[str, Destination])
            raise CannotStart(f"NOTIFY_DESTINATIONS: {problem}") from None
        if not settings.smtp_host and any(isinstance(each, EmailDestination) for each in named.values()):
            raise CannotStart("SMTP_HOST is required when NOTIFY_DESTINATIONS has an email destination")
        return cls(named, frozenset(domain.lower() for domain in settings.notify_email_domains))

    @property
    def exist(self) -> bool:
        return bool(self.named or self.email_domains)

    def find(self, name: str, owner: str | None) -> Destination | None:
        if destination := self.named.get(name):
            return destination if destination.is_open_to(owner) else None
        if re.fullmatch(ADDRESS, name) and name.partition("@")[2].lower() in self.email_domains:
            return EmailDestination(type="email", address=name)
        return None

    def require_allowed(self, notify: Notify, owner: str | None) -> None:
        if all(self.find(name, owner) for name in notify.to):
            return
        choices = [name for name, each in self.named.items() if each.is_open_to(owner)]
        choices += [f"an address at {domain}" for domain in sorted(self.email_domains)]
        raise BadRequest(f"notify.to: the operator allows {', '.join(choices) or 'no destination'}.")
