"""The types of the fields that hold an expression or a schema, and checking the one against the other."""

import json
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    StringConstraints,
    WrapSerializer,
)

from app.expressions.messages import short
from app.expressions.syntax import Path, spell
from app.kit.bodies import parse_json
from app.kit.errors import Invalid
from app.kit.fields import LARGEST_OBJECT_BYTES, NotBlank

# Each of these can allow a field that `properties` does not list.
_WIDENING = ("$ref", "$dynamicRef", "allOf", "anyOf", "oneOf", "if", "dependentSchemas", "patternProperties")
_SCALARS = ("string", "number", "integer", "boolean", "null")


def _from_text(document: object) -> object:
    if not isinstance(document, str):
        return document
    try:
        return parse_json(document.encode())
    except Invalid:
        raise ValueError("must be a JSON object") from None


# A return type would replace the field's own in the OpenAPI document.
def _stored_as_text(document: dict[str, Any], dump: SerializerFunctionWrapHandler, info: SerializationInfo):  # type: ignore[no-untyped-def]
    """MongoDB can hold neither every key nor every number."""
    return dump(document) if info.mode_is_json() else json.dumps(document)


def _small_and_finite(document: dict[str, Any]) -> dict[str, Any]:
    if len(json.dumps(document, allow_nan=False)) > LARGEST_OBJECT_BYTES:
        raise ValueError(f"must be at most {LARGEST_OBJECT_BYTES} bytes")
    return document


JsonDocument = Annotated[
    dict[str, Any], BeforeValidator(_from_text), AfterValidator(_small_and_finite), WrapSerializer(_stored_as_text)
]
Schema = JsonDocument
JmesPath = Annotated[str, StringConstraints(max_length=2000), NotBlank]


def unknown_field(schema: object, path: Path, start: int = 0) -> str | None:
    """Why `path` leads nowhere, if `schema` describes the value at its first `start` parts.

    A field that `properties` leaves out is most likely misspelt, so it is unknown unless the schema asks for more.
    """
    for index, part in enumerate(path[start:], start):
        if not isinstance(schema, dict) or any(keyword in schema for keyword in _WIDENING):
            return None
        kind, listed, here = schema.get("type"), schema.get("properties"), short(spell(path[:index]))
        if kind == "array" and isinstance(part, str) and not part.isdecimal() and None not in path[:index]:
            return f"{here} is a list. Write [0] after it for its first item, or [*] for each."
        if kind in _SCALARS or (kind == "object" and not isinstance(part, str)):
            return f"{here} is of type {kind}, so it has no {short(spell((part,)))}."
        if kind == "array" or not isinstance(part, str):
            schema = None if "prefixItems" in schema else schema.get("items")
        elif isinstance(listed, dict) and part not in listed and not _allows(schema, part):
            nearest = "".join(f" Did you mean {each}?" for each in get_close_matches(part, listed, n=1))
            return f"{here} has no field {short(spell((part,)))}.{nearest}"
        else:
            schema = listed.get(part) if isinstance(listed, dict) else None
    return None


def unknown_to_all(schemas: Iterable[object], path: Path, start: int) -> str | None:
    """`unknown_field`, for a value that can fit any of `schemas`. There must be at least one."""
    problems = [unknown_field(schema, path, start) for schema in schemas]
    return problems[-1] if all(problems) else None


def _allows(schema: dict[str, Any], name: str) -> bool:
    required = schema.get("required")
    return schema.get("additionalProperties", False) is not False or (isinstance(required, list) and name in required)
