"""One inbound request, as the rules see it."""

import re
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from app.senders.payload import Payload

HEADER_NAME_PATTERN = r"^[!#$%&'*+.^_`|~0-9A-Za-z-]+$"
LONGEST_KEPT_HEADER = 256

# Svix sends the Standard Webhooks headers under its own names. As aliases, they cannot disagree on the id.
_ALIASES = {f"webhook-{name}": f"svix-{name}" for name in ("id", "timestamp", "signature")}
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_-]+")
_CREDENTIAL_NAME = re.compile(
    r"authorization|auth\b|cookie|credential|jwt|passw|secret|signature|hmac|token|(?<!idempotency-)(?<!event-)key\b",
    re.I,
)


@dataclass(frozen=True)
class Delivery:
    """`headers` has lower-case names, and values decoded as Latin-1."""

    headers: Mapping[str, str] = field(repr=False)
    payload: Payload
    compressed: bytes | None = field(default=None, repr=False)  # the body as it came, if the payload's was unpacked
    received_at: float = field(default_factory=time.time)

    @property
    def size(self) -> int:
        headers = sum(len(name) + len(value) for name, value in self.headers.items())
        return headers + len(self.payload.body) + len(self.compressed or b"")

    @property
    def signable_bodies(self) -> tuple[bytes, ...]:
        """Some senders sign and then compress, and others compress and then sign."""
        return (self.payload.body,) if self.compressed is None else (self.compressed, self.payload.body)

    def header(self, name: str) -> str:
        """The trimmed value, which is empty if the header is absent."""
        name = name.lower()
        return (self.headers.get(name) or self.headers.get(_ALIASES.get(name, name), "")).strip(" \t")

    def kept_headers(self, names: Iterable[str]) -> dict[str, str]:
        """Those of the named headers that are present and may be stored."""
        present = ((name, value) for name in names if (value := self.header(name)))
        return {name.lower(): value[:LONGEST_KEPT_HEADER] for name, value in present if can_keep_header(name)}


ReadDelivery = Callable[[int], Awaitable[Delivery]]
"""Reads the request, or refuses a body of more than the given size."""


def can_keep_header(name: str) -> bool:
    return _PLAIN_NAME.fullmatch(name) is not None and not is_credential_header(name)


def is_credential_header(name: str) -> bool:
    """Whether the header's value must stay out of everything that is stored or shown. It errs towards yes."""
    return _CREDENTIAL_NAME.search(name) is not None


@dataclass(frozen=True)
class Claim:
    """A delivery's deduplication key."""

    key: str
    task_id: str
    details: dict[str, Any]  # for audit only
