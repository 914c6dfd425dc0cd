"""Reads and lays out a sender's JSON without changing what it says.

msgspec does the work for well-formed JSON. It refuses lone surrogates, NaN and integers of thousands of digits, all of
which senders do produce, so the standard library gets a second look at whatever msgspec refuses.
"""

import json
import re
from array import array
from decimal import Decimal
from itertools import accumulate

import msgspec

# Indentation grows with the square of the depth: unchecked, a 1 MiB body could become a gigabyte of spaces.
_FREE_INDENT_BYTES = 64 * 1024
_MAX_INDENT_PER_BYTE = 4

_DEPTH_STEPS = bytes.maketrans(b"[{,]}", b"\x01\x01\x00\xff\xff")  # +1, 0 and -1 as signed bytes
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[{,]}'))

# Each runs from the first character that `json.dumps` might spell differently to the end of its string.
_REST_OF_STRING = r'(?:[^"\\]++|\\.)*+'
_FROM_ESCAPE = re.compile(r"\\[\\/u]" + _REST_OF_STRING)
_FROM_NON_ASCII = re.compile(r"[^\x00-\x7e]" + _REST_OF_STRING)


class NotJson(Exception):
    """The text is not JSON, or is nested too deep to parse."""


def parse(text: str) -> object:
    """A number that `int` or `float` cannot hold becomes a `Decimal`. Of repeated keys, the last counts."""
    try:
        try:
            return msgspec.json.Decoder(float_hook=_exact_float).decode(text)
        except msgspec.DecodeError:
            return json.loads(text, parse_float=_exact_float, parse_int=_exact_int)
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise NotJson from error


def lay_out(text: str) -> str:
    """What `json.dumps(json.loads(text), indent=2)` gives, except that numbers and repeated keys stay as written.

    JSON that cannot be indented, or only at great length, keeps the sender's layout.
    """
    laid_out = _indented(text.encode())
    if laid_out is None:
        parse(text)
        laid_out = text.strip()
    laid_out = _FROM_ESCAPE.sub(_respell, laid_out)
    if not laid_out.isascii() or "\x7f" in laid_out:
        laid_out = _FROM_NON_ASCII.sub(_respell, laid_out)
    return laid_out


def _indented(raw: bytes) -> str | None:
    if _indent_bytes(raw) > _FREE_INDENT_BYTES + _MAX_INDENT_PER_BYTE * len(raw):
        return None
    try:
        return msgspec.json.format(raw, indent=2).decode()
    except (msgspec.DecodeError, RecursionError):
        return None


def _indent_bytes(raw: bytes) -> int:
    """Every bracket and comma outside a string starts a line, which gets two spaces for each level of its depth."""
    marks = raw.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_DEPTH_STEPS, _NOT_STRUCTURE)
    outside_strings = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    # Stray closing brackets, which are only refused later, must not cancel out the depth before them.
    return 2 * sum(map(abs, accumulate(array("b", outside_strings))))


def _respell(rest_of_string: re.Match[str]) -> str:
    return json.dumps(json.loads(f'"{rest_of_string[0]}"'))[1:-1]


def _exact_float(literal: str) -> float | Decimal:
    number = float(literal)
    shortest = repr(number)
    return number if shortest == literal or Decimal(shortest) == Decimal(literal) else Decimal(literal)


def _exact_int(literal: str) -> int | Decimal:
    try:
        return int(literal)
    except ValueError:  # Python limits the digits that it converts.
        return Decimal(literal)
