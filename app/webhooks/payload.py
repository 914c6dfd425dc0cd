"""A delivery's body: as data for rules to read, and as text for the agent."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Final
from urllib.parse import parse_qs

from app.webhooks.json_text import NotJson, lay_out, parse

_FORM_TYPE = "application/x-www-form-urlencoded"


class _Absent(Enum):
    MISSING = "missing"


MISSING: Final = _Absent.MISSING
"""What `Payload.at` finds where there is no field, since None is JSON's null."""


@dataclass(frozen=True)
class Payload:
    """Nothing is decoded or parsed until it is asked for, and then only once."""

    body: bytes = field(repr=False)
    content_type: str = ""

    @cached_property
    def data(self) -> object:
        """JSON of any type, else a form's fields, else the text."""
        try:
            return parse(self._json_candidate)
        except NotJson:
            return self._form or self._text

    @property
    def is_json_object(self) -> bool:
        return self._text.lstrip().startswith("{") and isinstance(self.data, dict)

    def at(self, path: str) -> object:
        """The value at a dotted path, which walks objects only, or `MISSING`."""
        value = self.data
        for key in path.split("."):
            if not isinstance(value, dict):
                return MISSING
            value = value.get(key, MISSING)
        return value

    def as_json(self) -> str:
        """`data` as indented ASCII JSON, made from the sender's own text so that no number or key changes."""
        try:
            return lay_out(self._json_candidate)
        except NotJson:
            return json.dumps(self._form or self._text, indent=2)

    @cached_property
    def _text(self) -> str:
        return self.body.decode("utf-8-sig", "backslashreplace")

    @cached_property
    def _form(self) -> dict[str, str | list[str]]:
        """The fields, or none if the body is not a form."""
        declared = self.content_type.partition(";")[0].strip().lower() == _FORM_TYPE
        # curl declares a form unless it is told otherwise, and a real form would have escaped these characters.
        if declared and not self._text.lstrip().startswith(("{", "[", '"')):
            with suppress(ValueError):
                fields = parse_qs(self._text, keep_blank_values=True, strict_parsing=True, errors="backslashreplace")
                return {name: values[0] if len(values) == 1 else values for name, values in fields.items()}
        return {}

    @cached_property
    def _json_candidate(self) -> str:
        """GitHub and Slack can send their JSON as the only field of a form."""
        wrapped = self._form.get("payload")
        if isinstance(wrapped, str) and len(self._form) == 1:
            return wrapped
        # A byte that is not UTF-8 becomes an escape that JSON allows, so the rules can still read the other fields.
        return self.body.decode("utf-8-sig", "surrogateescape").encode(errors="backslashreplace").decode()


def context_block(payload: Payload, *, source: str | None, event: str | None) -> str:
    """The JSON that follows `Context:` in the message to the agent."""
    data = payload.as_json().replace("\n", "\n  ")
    return f'{{\n  "source": {json.dumps(source)},\n  "event": {json.dumps(event)},\n  "data": {data}\n}}'
