"""Finding the JSON in an agent's answer, which may come in a code fence or between sentences."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress

DEEPEST = 64

_FENCED = re.compile(r"```\w*\n(.*)\n```", re.DOTALL)
_OPENING = re.compile(r'\{\s*["}]|\[\s*(?:[\[\]{"]|-?\d|true\b|false\b|null\b)')
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)


class NoJson(ValueError):
    pass


def json_in(answer: str, wanted: object) -> object:
    """The whole answer, or else the last object or array in it, since an agent's conclusion comes last.

    `wanted` is the schema's `type`. A broken value is not passed over for an earlier one, or for a part of itself.
    """
    whole = fenced[1] if (fenced := _FENCED.fullmatch(answer.strip())) else answer.strip()
    with suppress(NoJson):
        value = _parse(whole)
        if wanted != "string" or isinstance(value, str):
            return value
    if wanted == "string":
        return whole
    found = list(_bracketed(answer))
    objects = [each for each in found if each.startswith("{")]
    arrays = [each for each in found if each.startswith("[")]
    if not (candidates := arrays or objects if wanted == "array" else objects or arrays):
        raise NoJson("it holds no JSON.")
    return _parse(candidates[-1])


def _bracketed(text: str) -> Iterator[str]:
    """The outermost spans that begin as JSON does. One that is never closed runs to the end."""
    end = 0
    while opening := _OPENING.search(text, end):
        depth, end = 0, len(text)
        for token in _STRING_OR_BRACKET.finditer(text, opening.start()):
            if not (depth := depth + (token[0] in "[{") - (token[0] in "]}")):
                end = token.end()
                break
        yield text[opening.start() : end]


def _parse(text: str) -> object:
    try:
        value = json.loads(text, parse_float=_finite, parse_constant=_finite, parse_int=_bounded)
    except json.JSONDecodeError as error:
        raise NoJson(f"its JSON is broken: {error.msg.removesuffix(' at')} at line {error.lineno}.") from None
    if _depth(value) > DEEPEST:
        raise NoJson(f"its JSON is nested more than {DEEPEST} deep.")
    return value


def _finite(literal: str) -> float:
    if not math.isfinite(number := float(literal)):
        raise NoJson("its JSON has a number that is out of range.")
    return number


def _bounded(literal: str) -> int:
    _finite(literal)
    return int(literal)


def _depth(value: object) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return 0 if inner is None else 1 + max(map(_depth, inner), default=0)
