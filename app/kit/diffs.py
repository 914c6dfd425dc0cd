"""What differs between two JSON objects, for a person to read."""

import json
from collections.abc import Iterator, Mapping
from difflib import unified_diff
from typing import Any

from pydantic import BaseModel, Field

from app.kit.ids import digest


class FieldDiff(BaseModel):
    field: str = Field(description="A dotted path, such as trigger.schedule. A step goes by its name.")
    lines: list[str] = Field(description="A unified diff. Each begins with `-`, `+` or a space; `@@` marks a gap.")


def edited_fields(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    return sorted(name for name in {*before, *after} if digest(before.get(name)) != digest(after.get(name)))


def diff(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[FieldDiff]:
    return list(_objects("", before, after))


def _objects(prefix: str, before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[FieldDiff]:
    for name in {**after, **before}:
        yield from _values(prefix + name, *([each[name]] if name in each else [] for each in (before, after)))


def _values(field: str, before: list[Any], after: list[Any]) -> Iterator[FieldDiff]:
    """Each list holds the value, or nothing if the field is absent."""
    both = [*before, *after]
    if digest(before) == digest(after):
        return
    if any(both) and all(isinstance(each, dict) for each in both):
        yield from _objects(f"{field}.", *(each[0] if each else {} for each in (before, after)))
    elif any(both) and all(map(_has_names, both)):  # so that a new step does not change all that follow it
        old, new = ({item["name"]: item for value in each for item in value} for each in (before, after))
        if list(old) != list(new):
            yield _lines(field, list(old), list(new))
        yield from _objects(f"{field}.", old, new)
    else:
        as_text = all(isinstance(each, str) for each in both)  # otherwise JSON, which tells 1 from "1"
        old_lines, new_lines = (
            [line for value in each for line in (value if as_text else _json(value)).split("\n")]
            for each in (before, after)
        )
        yield _lines(field, old_lines, new_lines)


def _has_names(value: object) -> bool:
    if not isinstance(value, list):
        return False
    names = [each.get("name") if isinstance(each, dict) else None for each in value]
    return all(isinstance(name, str) for name in names) and len(set(names)) == len(names)


def _json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def _lines(field: str, before: list[str], after: list[str]) -> FieldDiff:
    lines = list(unified_diff(before, after))[3:]  # without the names of files and the first hunk's header
    return FieldDiff(field=field, lines=["@@" if line.startswith("@@") else line for line in lines])
