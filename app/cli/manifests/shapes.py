"""What a JSON Schema expects at one place in a file, and so what a word without quotes means there."""

import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Self

Schema = dict[str, Any]

_NULLS = ("", "~", "null", "Null", "NULL")
_FLAGS = {"true": True, "false": False}
_SWITCHES = _FLAGS | {"yes": True, "no": False, "on": True, "off": False}
# Only the spellings that a number is printed in, so that 007 and 1.10 lose nothing.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_FRACTION = re.compile(r"-?(0|[1-9][0-9]*)\.(0|[0-9]*[1-9])(e[-+][0-9]{1,3})?")


@dataclass(frozen=True)
class Shape:
    """One of `choices`. With none, anything goes."""

    choices: tuple[Schema, ...]
    definitions: Schema

    @classmethod
    def of(cls, schema: Schema) -> Self:
        return cls((schema,), schema.get("$defs", {}))

    def _under(self, *schemas: object) -> "Shape":
        return Shape(tuple(choice for schema in schemas for choice in self._flatten(schema)), self.definitions)

    def _flatten(self, schema: object) -> list[Schema]:
        if not isinstance(schema, dict):
            return []
        if "$ref" in schema:
            return self._flatten(self.definitions[schema["$ref"].rpartition("/")[2]])
        if alternatives := schema.get("anyOf") or schema.get("oneOf"):
            return [choice for each in alternatives for choice in self._flatten(each)]
        return [schema] if "type" in schema else []

    def tagged(self, kind: object) -> "Shape":
        """Narrows a choice of triggers to the one with this `type`, if there is one."""
        fits = [each for each in self.choices if each.get("properties", {}).get("type", {}).get("const", ()) == kind]
        return self._under(*fits) if fits else self

    @property
    def keys(self) -> list[str]:
        """Empty where any key is allowed."""
        return [key for choice in self.choices for key in choice.get("properties", {})]

    @property
    def advisable_keys(self) -> list[str]:
        """Without those that the schema names only to refuse them, or to say that they do nothing."""
        fields = (each for choice in self.choices for each in choice.get("properties", {}).items())
        return [key for key, schema in fields if "not" not in schema and not schema.get("deprecated")]

    @property
    def takes_free_text(self) -> bool:
        """As opposed to a number, a switch or a word of a set form."""
        texts = [choice for choice in self.choices if choice["type"] == "string"]
        return not self.choices or any(choice.keys().isdisjoint(("const", "enum", "pattern")) for choice in texts)

    def field(self, key: str) -> "Shape":
        named = (choice.get("properties", {}).get(key) for choice in self.choices)
        patterned = (each for choice in self.choices for each in choice.get("patternProperties", {}).values())
        return self._under(*named, *patterned, *(choice.get("additionalProperties") for choice in self.choices))

    @cached_property
    def item(self) -> "Shape":
        return self._under(*(choice.get("items") for choice in self.choices))

    def meaning(self, word: str) -> object:
        """Where text is expected, `no`, `09:00` and `1.10` are text. What fits nothing is left for the server."""
        types = {choice["type"] for choice in self.choices}
        if word in _NULLS and (types != {"string"} or not word):
            return None
        flags = _SWITCHES if "boolean" in types else {} if types else _FLAGS
        if word.lower() in flags and word in (word.lower(), word.title(), word.upper()):
            return flags[word.lower()]
        if types and not types & {"integer", "number"}:
            return word
        if _INTEGER.fullmatch(word):
            return int(word)
        return float(word) if _FRACTION.fullmatch(word) and Decimal(word) == Decimal(repr(float(word))) else word
