"""`{{ payload.issue.title }}` and the like in a step's text: plain substitution, done once.

A placeholder is a path, with any defaults after `||`, and no other expression. So the time to fill one in can be
bounded without a sandbox.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from app.expressions.syntax import Path, is_true
from app.kit.bodies import parse_json
from app.kit.errors import Invalid
from app.kit.text import encodable

LONGEST_RENDERING = 500_000
MOST_ITEMS_VISITED = 100_000

_PART = re.compile(r'\.([\w-]+)|\."([^"\\{}\n]*)"|\[(-?\d{1,9}|\*)\]')
_PATH = re.compile(rf"([a-z]+)((?:{_PART.pattern})*)")
_OF_A_STEP = re.compile(rf"\.result|\.output(?:{_PART.pattern})*")
_ALTERNATIVE = re.compile(r"""(?:'[^']*'|`[^`]*`|"[^"]*"|[^|])+""")
_DEFAULTS = r" {0,8}\|\|[^{}\n]{1,300}?"
# Only what looks like one of ours, so that a Helm or Jinja snippet in a prompt is mostly left alone.
PLACEHOLDER = re.compile(
    r"(\\?)\{\{ {0,8}"
    r"((?:(?:inputs|steps|payload|previous)\.|payload\[)[^{}\n]{1,300}?|[A-Za-z_][\w.-]{0,120}"
    rf"|item(?:{_PART.pattern}){{1,30}}|(?:item(?:{_PART.pattern}){{0,30}}|payload|run\.(?:id|time|url)){_DEFAULTS})"
    r" {0,8}\}\}"
)


class TooLong(ValueError):
    pass


@dataclass(frozen=True)
class Constant:
    value: object


Alternative = Path | Constant


def names_in(text: str) -> list[str]:
    """What each placeholder says between its braces."""
    return [found[2] for found in PLACEHOLDER.finditer(text) if not found[1]]


def path_of(name: str, steps: Collection[str]) -> Path | None:
    """None if it is not a path. `steps` are the names of the steps, which tell where a name with a dot in it ends."""
    for step in sorted(steps, key=len, reverse=True):
        rest = name.removeprefix(f"steps.{step}")
        if rest != name and _OF_A_STEP.fullmatch(rest):
            return ("steps", step, *_parts(rest))
    return (found[1], *_parts(found[2])) if (found := _PATH.fullmatch(name)) else None


def alternatives_of(name: str, steps: Collection[str]) -> list[Alternative]:
    """The placeholder's path, and then its defaults. Empty if it is anything else."""
    if path := path_of(name, steps):
        return [path]
    written = _ALTERNATIVE.findall(name)
    found = [each for text in map(str.strip, written) if (each := path_of(text, steps) or _constant(text))]
    return found if "||".join(written) == name and len(found) == len(written) else []


def _constant(text: str) -> Constant | None:
    if re.fullmatch("'[^']*'", text):
        return Constant(text[1:-1])
    try:
        return Constant(parse_json(text[1:-1].encode())) if re.fullmatch("`[^`]*`", text) else None
    except Invalid:
        return None


def texts_in(value: object, at: tuple[str | int, ...] = ()) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """Each text in a JSON value, with its place."""
    if isinstance(value, str):
        yield at, value
    elif isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from texts_in(each, (*at, key))


def paths_in(texts: Iterable[str], steps: Collection[str]) -> list[Path]:
    names = dict.fromkeys(name for text in texts for name in names_in(text))
    return [each for name in names for each in alternatives_of(name, steps) if isinstance(each, tuple)]


def reaches(paths: Iterable[Path], *wanted: str) -> bool:
    """Whether any of the paths reads the value at `wanted`: a part of it, all of it, or something that holds it."""
    return any(path[: len(wanted)] == wanted[: len(path)] for path in paths)


class Renderer:
    """It raises TooLong as soon as all that it has filled in passes a limit."""

    def __init__(self, names: Mapping[str, Any], steps: Collection[str] = ()) -> None:
        self._names = names
        self._steps = steps
        self._room = LONGEST_RENDERING
        self._items_left = MOST_ITEMS_VISITED

    def text(self, text: str) -> str:
        """A path with no value gives nothing. Text goes in as it is, and any other value as JSON."""
        self._count(text)
        return PLACEHOLDER.sub(self._fill, text)

    def value(self, value: object) -> Any:
        """A text that is one placeholder gives that value as it is. If there is none, its key is left out."""
        if isinstance(value, dict):
            pairs = ((key, given, self.value(given)) for key, given in value.items())
            return {key: each for key, given, each in pairs if each is not None or given is None}
        if isinstance(value, list):
            return [self.value(each) for each in value]
        if not isinstance(value, str):
            return value
        if (found := PLACEHOLDER.fullmatch(value)) and (alternatives := self._alternatives(found)):
            return json.loads(self._count(json.dumps(self._first(alternatives), ensure_ascii=False, default=float)))
        return self.text(value)

    def _fill(self, found: re.Match[str]) -> str:
        if alternatives := self._alternatives(found):
            return self._count(_as_text(self._first(alternatives)))
        return found[0].removeprefix("\\")

    def _alternatives(self, found: re.Match[str]) -> list[Alternative]:
        """Empty for braces that are just text."""
        match [] if found[1] else alternatives_of(found[2], self._steps):
            case [(root, *_), *_] as alternatives if root in self._names:
                return alternatives
        return []

    def _first(self, alternatives: list[Alternative]) -> object:
        """That has a value, or else the last, as with JMESPath's `||`."""
        for each in alternatives:
            if is_true(value := each.value if isinstance(each, Constant) else self._at(self._names, each)):
                break
        return value

    def _at(self, value: object, path: Path) -> object:
        """As JMESPath would find it, except that `.0` is also an index, as it is in `input_mappings`."""
        for position, part in enumerate(path):
            if isinstance(value, dict) and isinstance(part, str):
                value = value.get(part)
            elif not isinstance(value, list):
                return None
            elif part is None:
                return self._of_each(value, path[position + 1 :])
            elif isinstance(part, int) or (part.isdecimal() and len(part) < 10):
                value = value[int(part)] if -len(value) <= int(part) < len(value) else None
            else:
                return None
        return value

    def _of_each(self, items: list[object], path: Path) -> list[object]:
        """A long list can cost much time and give no text, so its items are counted too."""
        self._items_left -= len(items)
        if self._items_left < 0:
            raise TooLong(f"its placeholders would go through more than {MOST_ITEMS_VISITED} items of lists")
        return [found for each in items if (found := self._at(each, path)) is not None]

    def _count(self, text: str) -> str:
        self._room -= len(text)
        if self._room < 0:
            raise TooLong(f"with its placeholders filled in, it would be over {LONGEST_RENDERING} characters")
        return text


def _parts(text: str) -> Path:
    return tuple(
        name or quoted if not index else None if index == "*" else int(index)
        for name, quoted, index in _PART.findall(text)
    )


def _as_text(value: object) -> str:
    if isinstance(value, str | Decimal):
        text = str(value)
    else:
        text = "" if value is None else json.dumps(value, ensure_ascii=False, default=str)
    return encodable(text)
