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

# From the first escape that `as_json` might spell differently to the end of its string.
_FROM_ESCAPE = re.compile(r'\\[\\/u](?:[^"\\]++|\\.)*+')


class NotJson(Exception):
    """The text is not JSON, or is nested too deep to parse. The message quotes none of it."""


def parse(text: str) -> object:
    """A number that `int` or `float` cannot hold becomes a `Decimal`. Of repeated keys, the last counts."""
    try:
        try:
            return msgspec.json.Decoder(float_hook=_exact_float).decode(text)
        except msgspec.DecodeError:
            return json.loads(text, parse_float=_exact_float, parse_int=_exact_int)
    except json.JSONDecodeError as error:
        raise NotJson(f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}") from error
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise NotJson("It is nested too deep, or a number is out of range") from error


def as_json(value: object, indent: int | None = None) -> str:
    """Text in any script stays readable. Only what JSON or UTF-8 cannot hold is escaped."""
    return json.dumps(value, indent=indent, ensure_ascii=False).encode(errors="backslashreplace").decode()


def lay_out(text: str) -> str:
    """What `as_json(json.loads(text), indent=2)` gives, except that numbers and repeated keys stay as written.

    JSON that cannot be indented, or only at great length, keeps the sender's layout.
    """
    laid_out = _indented(text.encode())
    if laid_out is None:
        parse(text)
        laid_out = text.strip()
    return unescaped(laid_out)


def unescaped(text: str) -> str:
    """Well-formed JSON, with its strings spelt as `as_json` spells them."""
    return _FROM_ESCAPE.sub(_respell, text)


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
    return as_json(json.loads(f'"{rest_of_string[0]}"'))[1:-1]


def _exact_float(literal: str) -> float | Decimal:
    number = float(literal)
    shortest = repr(number)
    return number if shortest == literal or Decimal(shortest) == Decimal(literal) else Decimal(literal)


def _exact_int(literal: str) -> int | Decimal:
    try:
        return int(literal)
    except ValueError:  # Python limits the digits that it converts.
        return Decimal(literal)
