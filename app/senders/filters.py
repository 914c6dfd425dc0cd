"""Which deliveries a task wants: exact matches on headers and payload fields, with no code to run."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from app.kit.errors import FieldError
from app.kit.stored import Stored
from app.kit.validation import reject
from app.senders.delivery import HEADER_NAME_PATTERN, Delivery, is_credential_header
from app.senders.json_text import NotJson, parse
from app.senders.payload import MISSING

PAYLOAD_PATH = re.compile(r"[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+){0,7}")
_NUMBER_TYPES = (int, float, Decimal)  # and not bool
_SHOWN_VALUES = 3
_SHOWN_CHARACTERS = 80

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class Condition(Stored):
    """Holds when the field has any one of the values."""

    source: Literal["payload", "header"] = "payload"
    field: _Text
    values: list[_Text] = Field(min_length=1, max_length=32)

    @field_validator("values")
    @classmethod
    def _drop_repeats(cls, values: list[str]) -> list[str]:
        return list(dict.fromkeys(values))

    @model_validator(mode="after")
    def _check_field(self) -> Self:
        if self.source == "header" and not re.fullmatch(HEADER_NAME_PATTERN, self.field):
            reject([FieldError(("field",), "must be the name of an HTTP header, such as X-GitHub-Event")])
        if self.source == "payload" and not PAYLOAD_PATH.fullmatch(self.field):
            reject([FieldError(("field",), "must be 1 to 8 names of letters, digits, _ and -, joined by dots")])
        return self

    def mismatch(self, delivery: Delivery) -> str | None:
        if self.source == "header":
            seen: object = delivery.header(self.field) or MISSING
        else:
            seen = delivery.payload.at(self.field)
        if self._accepts_any(seen if isinstance(seen, list) else [seen]):
            return None
        if self.source == "payload" and delivery.payload.json_fault:
            return delivery.payload.json_fault
        subject = f"Header {self.field}" if self.source == "header" else f"Payload field {self.field}"
        if self.source == "header" and is_credential_header(self.field):
            return f"{subject} {'is missing' if seen is MISSING else 'has none of the expected values'}."
        return f"{subject} is {_describe(seen)}; expected {_list(self.values, ' or ')}."

    def _accepts_any(self, items: list[object]) -> bool:
        if any(scalar_text(item) in self.values for item in items):
            return True
        numbers = {item for item in items if type(item) in _NUMBER_TYPES}
        return bool(numbers) and any(_as_number(value) in numbers for value in self.values)


class Filter(Stored):
    """Matches when every condition holds."""

    conditions: list[Condition] = Field(min_length=1, max_length=16)

    @model_validator(mode="before")
    @classmethod
    def _upgrade_legacy_form(cls, given: object) -> object:
        """`{event, actions}` dates from when only GitHub's deliveries could be filtered."""
        if not isinstance(given, Mapping) or "conditions" in given or "event" not in given:
            return given
        event, actions = given["event"], given.get("actions") or []
        if not isinstance(actions, list) or not all(isinstance(value, str) for value in [event, *actions]):
            raise ValueError("event must be a string, and actions a list of strings")
        conditions = [{"source": "header", "field": "X-GitHub-Event", "values": [event.lower()]}]
        if actions:
            conditions.append({"field": "action", "values": [action.lower() for action in actions]})
        return {"conditions": conditions}

    def mismatch(self, delivery: Delivery) -> str | None:
        """A sentence that names a failed condition and the value seen, or None if the delivery matches."""
        # Headers go first: if one of them fails, the body is never parsed.
        for condition in sorted(self.conditions, key=lambda condition: condition.source != "header"):
            if reason := condition.mismatch(delivery):
                return reason
        return None


def scalar_text(value: object) -> str | None:
    """Strings compare as they are, other scalars as their JSON, and nothing else compares at all."""
    if isinstance(value, str | Decimal):
        return str(value)
    if value is None or isinstance(value, int | float):
        return json.dumps(value)
    return None


def _as_number(text: str) -> object:
    with suppress(NotJson):
        if type(number := parse(text)) in _NUMBER_TYPES:
            return number
    return None


def _describe(value: object) -> str:
    if value is MISSING:
        return "missing"
    if isinstance(value, dict):
        return "an object"
    if isinstance(value, list):
        return f"[{_list(value, ', ')}]"
    text = scalar_text(value) or ""
    shown = text[:_SHOWN_CHARACTERS] + "..." * (len(text) > _SHOWN_CHARACTERS)
    # The sender chose this text, and `repr` escapes line breaks and whatever MongoDB could not store.
    return repr(shown) if isinstance(value, str) else shown


def _list(values: list[str] | list[object], separator: str) -> str:
    shown = ["an array" if isinstance(value, list) else _describe(value) for value in islice(values, _SHOWN_VALUES)]
    if len(values) > _SHOWN_VALUES:
        shown.append(f"{len(values) - _SHOWN_VALUES} more")
    return separator.join(shown)
