"""One inbound request, as the rules see it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from app.webhooks.payload import Payload

HEADER_NAME_PATTERN = r"^[!#$%&'*+.^_`|~0-9A-Za-z-]+$"
LONGEST_KEPT_HEADER = 256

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

    def header(self, name: str) -> str:
        """The trimmed value, which is empty if the header is absent."""
        return self.headers.get(name.lower(), "").strip(" \t")

    def kept_headers(self, names: Iterable[str]) -> dict[str, str]:
        """Those of the named headers that are present and may be stored."""
        present = ((name, value) for name in names if (value := self.header(name)))
        return {name.lower(): value[:LONGEST_KEPT_HEADER] for name, value in present if can_keep_header(name)}


def header_entries(value: str, separator: str | None, prefixes: Sequence[str]) -> list[str]:
    """What follows the prefix, in each entry that has one in any letter case."""
    entries = [entry.strip(" \t") for entry in value.split(separator)] if separator else [value]
    return [
        entry[len(prefix) :].lstrip(" \t")
        for entry in entries
        for prefix in prefixes
        if entry[: len(prefix)].lower() == prefix.lower()
    ]


def can_keep_header(name: str) -> bool:
    return _PLAIN_NAME.fullmatch(name) is not None and not is_credential_header(name)


def is_credential_header(name: str) -> bool:
    """Whether the header's value must stay out of everything that is stored or shown. It errs towards yes."""
    return _CREDENTIAL_NAME.search(name) is not None
