"""Reading a body as its `Content-Type` says: in a character set, and as a form."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable
from contextlib import suppress
from email.message import Message
from email.parser import HeaderParser
from email.utils import collapse_rfc2231_value
from encodings import normalize_encoding
from encodings.aliases import aliases
from urllib.parse import parse_qsl

_CHARSET = re.compile(r';\s*charset="?([\w.:-]{1,40})', re.I | re.A)
# Python has other codecs too, and `punycode` can take minutes over a megabyte.
_KNOWN_CHARSETS = frozenset({*aliases, *aliases.values()})

MOST_PARTS = 1000
LONGEST_HEADERS = 2000  # of a part; parsing them takes time that grows with the square of this

Fields = dict[str, object]


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def as_utf8(body: bytes, content_type: str) -> bytes:
    """Unchanged if the charset does not fit it, or if it is clearly UTF-8: some senders declare Latin-1 by default."""
    charset = _CHARSET.search(content_type)
    if not charset or normalize_encoding(charset[1].lower()) not in _KNOWN_CHARSETS:
        return body
    with suppress(UnicodeError):
        if len(body.decode()) < len(body):
            return body
    with suppress(UnicodeError, LookupError):
        return body.decode(charset[1]).encode()
    return body


def form_fields(body: bytes, content_type: str) -> Fields:
    """A field that is repeated has a list. A body that is not a whole form has no fields."""
    with suppress(ValueError):
        match media_type(content_type):
            case "application/x-www-form-urlencoded":
                return _grouped(_url_encoded(body, content_type))
            case "multipart/form-data":
                return _grouped(map(_field, _parts(body, content_type)))
    return {}


def _grouped(fields: Iterable[tuple[str, object]]) -> Fields:
    groups: dict[str, list[object]] = {}
    for name, value in fields:
        groups.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in groups.items()}


def _url_encoded(body: bytes, content_type: str) -> list[tuple[str, str]]:
    text = body.removeprefix(BOM_UTF8).decode("latin-1")  # byte for byte, until the escapes are undone
    # curl declares a form unless it is told otherwise, and a real form would have escaped these characters.
    if text.lstrip().startswith(("{", "[", '"')):
        return []

    def decoded(raw: str) -> str:
        return _text(raw.encode("latin-1"), content_type)

    fields = parse_qsl(text, keep_blank_values=True, strict_parsing=True, encoding="latin-1")
    return [(decoded(name), decoded(value)) for name, value in fields]


def _text(content: bytes, content_type: str) -> str:
    return as_utf8(content, content_type).decode(errors="backslashreplace")


def _parts(body: bytes, content_type: str) -> list[bytes]:
    """Split here, because the standard library's parser goes line by line and can take seconds over a megabyte."""
    if not (boundary := _headers(f"Content-Type: {content_type}").get_boundary()):
        raise ValueError("no boundary")
    _, *parts, end = (b"\r\n" + body).split(b"\r\n--" + boundary.encode("latin-1"), MOST_PARTS + 1)
    if not end.startswith(b"--"):
        raise ValueError("cut short, or of too many parts")
    return parts


def _field(part: bytes) -> tuple[str, object]:
    head, content = part.split(b"\r\n\r\n", 1)
    headers = _headers(head.decode(errors="backslashreplace").lstrip())
    if (name := headers.get_param("name", header="Content-Disposition")) is None:
        raise ValueError("a part has no name")
    name = collapse_rfc2231_value(name)
    if (filename := headers.get_filename()) is None:
        return name, _text(content, str(headers.get("Content-Type", "")))
    text = None  # the bytes of an image would tell an agent nothing
    with suppress(UnicodeDecodeError):
        text = content.decode()
    return name, {"filename": filename, "content_type": headers.get_content_type(), "size": len(content), "text": text}


def _headers(text: str) -> Message:
    if len(text) > LONGEST_HEADERS:
        raise ValueError("the headers are too long")
    return HeaderParser().parsestr(text)
