"""What an agent can stop to ask, and what it can be told in reply."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from pydantic import BaseModel

LARGEST_QUESTION_BYTES = 32 * 2**10

_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,4})?")
_TRUTHS = {"yes": "Yes", "true": "Yes", "no": "No", "false": "No"}


class ToolCall(BaseModel):
    name: str
    arguments: str  # JSON text, exactly what the person approves


class FormField(BaseModel):
    name: str
    label: str = ""
    description: str = ""
    type: str = "text"
    choices: list[str] = []
    required: bool = False
    default: str | None = None

    def problem(self, value: object) -> str | None:
        """What is wrong with `value` as this field's answer, in words that follow the field's name."""
        if not self.text(value):
            return "is required." if self.required else None
        if value is None:
            return None
        if isinstance(value, list) and self.type != "multiselect":
            return "must be one value, not a list."
        return next(filter(None, map(self._problem_with_one, self._chosen(value))), None)

    def text(self, value: object) -> str:
        """The answer as CAIPE's own form spells it. None stands for a field that was left out."""
        if value is None:
            return self.default or ""
        return ", ".join(self._choice(each) or self._spell(each) for each in self._chosen(value))

    def _problem_with_one(self, value: object) -> str | None:
        if not isinstance(value, str | int | float):
            return "must be text, a number, true or false."
        if self.choices:
            return None if self._choice(value) else f"must be among {', '.join(self.choices)}."
        if self.type == "number" and _number(value) is None:
            return "must be a number."
        if self.type == "boolean" and _truth(value) is None:
            return "must be true or false."
        return None

    def _chosen(self, value: object) -> list[object]:
        if self.type == "multiselect" and isinstance(value, str) and value not in self.choices:
            return [each.strip() for each in value.split(",")]
        return value if isinstance(value, list) else [value]

    def _choice(self, value: object) -> str | None:
        """Choices are text, and a boolean or a number can be written in several ways."""
        if isinstance(value, str):
            return value if value in self.choices else None
        meaning = _truth if isinstance(value, bool) else _number
        meant = meaning(value)
        return next((each for each in self.choices if meant is not None and meaning(each) == meant), None)

    def _spell(self, value: object) -> str:
        truth = _truth(value) if self.type == "boolean" or isinstance(value, bool) else None
        return truth or str(value)


def _truth(value: object) -> str | None:
    return _TRUTHS.get(str(value).strip().lower())


def _number(value: object) -> Decimal | None:
    return Decimal(text) if _NUMBER.fullmatch(text := str(value).strip()) else None


class Question(BaseModel):
    kind: Literal["tool_approval", "form_input"]
    prompt: str = ""
    tools: list[ToolCall] = []
    fields: list[FormField] = []
    decisions: list[Literal["approve", "reject"]] = ["approve", "reject"]
    call_id: str | None = None  # among the run's calls, if a model asks to make that one

    def filled(self, values: Mapping[str, object]) -> dict[str, str]:
        """The form as an agent gets it: text alone, with a default for each field that was left out."""
        texts = {field.name: field.text(values.get(field.name)) for field in self.fields}
        return {name: text for name, text in texts.items() if text or values.get(name) is not None}


@dataclass(frozen=True)
class Answer:
    kind: Literal["tool_approval", "form_input"]
    approved: bool
    values: dict[str, Any]
