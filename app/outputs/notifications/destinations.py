"""Where notifications may go. A task only ever names a destination, so its owner cannot aim the service at a URL."""

import re
from pathlib import Path
from typing import Annotated, Literal

import structlog
from pydantic import BaseModel, Field, SecretStr, TypeAdapter, ValidationError, field_validator

from app.definitions.approvers import Approver
from app.definitions.tasks.models import Notify
from app.kit.errors import BadRequest, CannotStart, Unavailable
from app.kit.identity.memberships import Memberships
from app.kit.settings import Settings, Url, reveal
from app.kit.validation import explain, in_words

log = structlog.get_logger()

# Narrower than the standard: `%`, `!` and quotes could have a relay pass the mail on to another domain.
ADDRESS = r"[A-Za-z0-9._+'-]+@[A-Za-z0-9.-]+"
SIGNING_SECRET = r"whsec_([A-Za-z0-9+/]{4}){8,}([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"


class _Destination(BaseModel, extra="forbid"):
    owners: list[str] | None = None  # whose tasks may name it
    approvers: list[Approver] = []  # whose requests for approval are sent to it
    link_only: bool = False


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


Named = dict[str, Destination]
_NAMED = TypeAdapter(Named)


def parse_destinations(text: str | bytes) -> Named:
    """Raises `ValueError`, in words that quote no secret."""
    try:
        return _NAMED.validate_json(text)
    except ValidationError as error:
        raise ValueError(explain(error.errors(), shape=Named)) from None


def read_destinations(settings: Settings) -> Named:
    """The file's, and then the setting's, which win. Raises `CannotStart`."""
    named: Named = {}
    given = {
        "NOTIFY_DESTINATIONS_FILE": settings.notify_destinations_file,
        "NOTIFY_DESTINATIONS": reveal(settings.notify_destinations),
    }
    for setting, source in given.items():
        try:
            if source:
                named |= parse_destinations(source.read_bytes() if isinstance(source, Path) else source)
        except OSError as error:
            raise CannotStart(f"{setting}: cannot be read: {error.strerror}") from None
        except ValueError as error:
            raise CannotStart(f"{setting}: {error}") from None
        if not settings.smtp_host and any(isinstance(each, EmailDestination) for each in named.values()):
            raise CannotStart(f"SMTP_HOST is required when {setting} has an email destination")
    return named


class Destinations:
    def __init__(self, settings: Settings, memberships: Memberships) -> None:
        self._settings = settings
        self._memberships = memberships
        self._at_start = read_destinations(settings)
        self.email_domains = frozenset(domain.lower() for domain in settings.notify_email_domains)
        self.exist = bool(self._at_start or self.email_domains or settings.notify_destinations_file)

    async def open_to(self, owner: str | None) -> Named:
        return {name: each for name, each in self._named().items() if await self._is_open(each, owner)}

    async def find(self, name: str, owner: str | None) -> Destination | None:
        if destination := self._named().get(name):
            return destination if await self._is_open(destination, owner) else None
        return EmailDestination(type="email", address=name) if self.may_mail(name) else None

    async def of_approver(self, approver: str, owner: str | None) -> list[str]:
        """The destinations that list the approver, and the approver's own address."""
        listing = [name for name, each in self._named().items() if approver in each.approvers]
        names = [name for name in listing if await self.find(name, owner)]
        return [*names, approver] if self.may_mail(approver) else names

    def may_mail(self, address: str) -> bool:
        return bool(re.fullmatch(ADDRESS, address)) and address.partition("@")[2].lower() in self.email_domains

    async def require_open(self, notify: Notify, owner: str | None) -> None:
        if all([await self.find(name, owner) for name in notify.to]):
            return
        choices = list(await self.open_to(owner))
        choices += [f"an address at {domain}" for domain in sorted(self.email_domains)]
        problem = f"notify.to: the operator allows {', '.join(choices) or 'no destination'}."
        if self._settings.auth_mode == "local" and self._settings.notify_destinations_file:
            problem += " Under `autonomous dev`, add one with `autonomous destinations add NAME`."
        raise BadRequest(problem)

    def _named(self) -> Named:
        """A file is read at each use. While it is faulty nothing is sent, since the edit may withdraw a destination."""
        try:
            return read_destinations(self._settings) if self._settings.notify_destinations_file else self._at_start
        except CannotStart as error:
            log.error("destinations_unreadable", problem=str(error))
            raise Unavailable("NOTIFY_DESTINATIONS_FILE is faulty. The log and `autonomous doctor` say how.") from None

    async def _is_open(self, destination: Destination, owner: str | None) -> bool:
        return destination.owners is None or await self._memberships.is_among(owner, destination.owners)
