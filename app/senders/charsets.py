"""The character set that a `Content-Type` declares."""

import re
from contextlib import suppress
from encodings import normalize_encoding
from encodings.aliases import aliases

_PARAMETER = re.compile(r';\s*charset="?([\w.:-]{1,40})', re.I | re.A)
# Python has other codecs too, and `punycode` can take minutes over a megabyte.
_KNOWN = frozenset({*aliases, *aliases.values()})


def _declared(content_type: str) -> str | None:
    found = _PARAMETER.search(content_type)
    return found[1] if found and normalize_encoding(found[1].lower()) in _KNOWN else None


def as_utf8(body: bytes, content_type: str) -> bytes:
    """Unchanged if the charset does not fit it, or if it is clearly UTF-8: some senders declare Latin-1 by default."""
    if (charset := _declared(content_type)) is None:
        return body
    with suppress(UnicodeError):
        if len(body.decode()) < len(body):
            return body
    with suppress(UnicodeError, LookupError):
        return body.decode(charset).encode()
    return body
