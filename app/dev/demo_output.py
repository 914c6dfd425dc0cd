"""What the demo's agents answer when a step has an `output_schema`: made-up JSON that fits it."""

import json
from contextlib import suppress
from typing import Any

from app.runs.message import SCHEMA_HEADING

MADE_UP = "Made up by the demo agent, which is not a model."
DEEPEST = 8  # a schema can refer to itself
MOST_VALUES = 1000


def typed_answer(message: str) -> str | None:
    """None unless the message asks for JSON."""
    _, heading, rest = message.rpartition(SCHEMA_HEADING)
    if heading:
        with suppress(ValueError):
            schema, _ = json.JSONDecoder().raw_decode(rest)
            return f"```json\n{json.dumps(_Examples(schema).of(schema), indent=2)}\n```"
    return None


class _Examples:
    """It follows the common keywords. For a `pattern`, say, the schema must give `examples` or a `default`."""

    def __init__(self, root: Any) -> None:
        self._root, self._values_left = root, MOST_VALUES

    def of(self, schema: Any, depth: int = 0) -> Any:
        self._values_left -= 1
        if depth > DEEPEST or self._values_left < 0:
            return None
        match schema:
            case {"const": value} | {"examples": [value, *_]} | {"default": value} | {"enum": [value, *_]}:
                return value
            case {"$ref": str(reference)}:
                return self.of(self._target(reference), depth + 1)
            case {"anyOf": [dict(part), *_]} | {"oneOf": [dict(part), *_]} | {"allOf": [dict(part), *_]}:
                rest = {key: each for key, each in schema.items() if key not in ("anyOf", "oneOf", "allOf")}
                return self.of(part | rest, depth + 1)
            case dict():
                return self._of_type(schema, depth + 1)
        return MADE_UP

    def _of_type(self, schema: dict[str, Any], depth: int) -> Any:
        kind = schema.get("type", "array" if "items" in schema else "object")
        shallow = depth < DEEPEST // 2  # deeper down, only what is required is given
        match kind[0] if isinstance(kind, list) else kind:
            case "object":
                fields = schema.get("properties", {})
                names = [*(fields if shallow else ()), *schema.get("required", ())]
                return {name: self.of(fields.get(name), depth) for name in dict.fromkeys(names)}
            case "array":
                count = min(max(schema.get("minItems", 0), shallow), schema.get("maxItems", MOST_VALUES), MOST_VALUES)
                return [self.of(schema.get("items"), depth) for _ in range(int(count))]
            case "string":
                shortest = min(int(schema.get("minLength", 0)), MOST_VALUES)
                return MADE_UP[: int(schema.get("maxLength", MOST_VALUES))].ljust(shortest, ".")
            case "integer" | "number":
                return _number(schema)
            case "boolean":
                return True
        return None

    def _target(self, reference: str) -> Any:
        found = self._root
        for part in reference.split("/")[1:]:
            found = found.get(part) if isinstance(found, dict) else None
        return found


def _number(schema: dict[str, Any]) -> Any:
    low = schema.get("minimum", schema.get("exclusiveMinimum"))
    high = schema.get("maximum", schema.get("exclusiveMaximum"))
    if low is None:
        return 1 if high is None else min(1, high - 1)
    if high is None:
        return low + 1
    return (low + high) // 2 if schema["type"] == "integer" else (low + high) / 2
