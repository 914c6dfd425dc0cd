"""One inbound request, as the rules see it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from app.webhooks.payload import Payload

HEADER_NAME_PATTERN = r"^[!#$%&'*+.^_`|~0-9A-Za-z-]+$"

_CREDENTIAL_NAME = re.compile(
    r"authorization|auth\b|cookie|credential|jwt|passw|secret|signature|hmac|token|(?<!idempotency-)key\b", re.I
)


@dataclass(frozen=True)
class Delivery:
    """`headers` has lower-case names, and values decoded as Latin-1."""

    headers: Mapping[str, str] = field(repr=False)
    payload: Payload

    def header(self, name: str) -> str:
        """The trimmed value, which is empty if the header is absent."""
        return self.headers.get(name.lower(), "").strip(" \t")


def is_credential_header(name: str) -> bool:
    """Whether the header's value must stay out of everything that is stored or shown. It errs towards yes."""
    return _CREDENTIAL_NAME.search(name) is not None
