"""Copying a payload's fields into a run's inputs."""

import json
import math
from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any

from app.kit.errors import BadRequest
from app.kit.fields import LARGEST_OBJECT_BYTES, storable
from app.senders.payload import Payload

DEEPEST_VALUE = 32


def mapped_inputs(mappings: Mapping[str, str], required: Collection[str], payload: Payload) -> dict[str, Any]:
    """A field that is absent or null gives no input."""
    inputs: dict[str, Any] = {}
    for name, path in mappings.items():
        value = _at(payload.data, path)
        if value is None:
            if name in required:
                raise BadRequest(f"The required input {name} has no value: the body has no {path}.")
            continue
        try:
            inputs = storable(inputs | {name: value if _fits(value, DEEPEST_VALUE) else _as_text(value)})
        except (ValueError, RecursionError):
            raise BadRequest(f"The input {name} is too large: inputs can be {LARGEST_OBJECT_BYTES} bytes.") from None
    return inputs


def _at(value: object, path: str) -> object:
    for key in path.split("."):
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            return None
    return value


def _fits(value: object, depth: int) -> bool:
    """Whether MongoDB, and then the API's JSON, would give the value back unchanged."""
    match value:
        case dict():
            keys_fit = all(_fits(key, 0) and "\0" not in key and not key.startswith("$") for key in value)
            return keys_fit and _fits(list(value.values()), depth)
        case list():
            return depth > 0 and all(_fits(item, depth - 1) for item in value)
        case str():
            return _as_text(value) == value
        case int():
            return -(2**63) <= value < 2**63
        case float():
            return math.isfinite(value)
    return value is None


def _as_text(value: object) -> str:
    text = str(value) if isinstance(value, str | Decimal) else json.dumps(value, default=str, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode()
