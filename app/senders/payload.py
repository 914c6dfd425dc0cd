"""A delivery's body: as data for rules to read, and as text for the agent."""

import json
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Final

from app.senders.content_types import Fields, as_utf8, form_fields
from app.senders.json_text import NotJson, as_json, lay_out, parse, unescaped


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
        return self._json_text.lstrip().startswith("{") and isinstance(self.data, dict)

    @property
    def is_form(self) -> bool:
        return bool(self._form)

    @cached_property
    def json_fault(self) -> str | None:
        """A sentence on what is wrong with a body that was meant as JSON. Rules see such a body as mere text."""
        meant = "json" in self.content_type.lower() or self._json_text.lstrip().startswith(("{", "["))
        if meant and isinstance(self.data, str):
            try:
                parse(self._json_candidate)
            except NotJson as fault:
                return f"The body is not valid JSON. {fault}."
        return None

    def at(self, path: str) -> object:
        """The value at a dotted path, which walks objects only, or `MISSING`."""
        value = self.data
        for key in path.split("."):
            if not isinstance(value, dict):
                return MISSING
            value = value.get(key, MISSING)
        return value

    def as_json(self) -> str:
        """`data` as indented JSON, made from the sender's own text so that no number or key changes."""
        try:
            return lay_out(self._json_candidate)
        except NotJson:
            return as_json(self._form or self._text, indent=2)

    def as_text(self) -> str:
        """The body in the sender's own layout, without the escapes that would hide non-Latin text in JSON."""
        try:
            parse(self._json_text)
        except NotJson:
            return self._text
        return unescaped(self._json_text)

    @cached_property
    def _transcoded(self) -> bytes:
        return as_utf8(self.body, self.content_type)

    @cached_property
    def _text(self) -> str:
        return self._transcoded.decode("utf-8-sig", "backslashreplace")

    @cached_property
    def _form(self) -> Fields:
        return form_fields(self.body, self.content_type)

    @cached_property
    def _json_text(self) -> str:
        encoding = json.detect_encoding(self._transcoded)
        if not encoding.startswith("utf-8"):  # PowerShell writes UTF-16
            return self._transcoded.decode(encoding, "backslashreplace")
        # A byte that is not UTF-8 becomes an escape that JSON allows, so the rules can still read the other fields.
        return self._transcoded.decode(encoding, "surrogateescape").encode(errors="backslashreplace").decode()

    @cached_property
    def _json_candidate(self) -> str:
        """GitHub and Slack can send their JSON as the only field of a form."""
        wrapped = self._form.get("payload")
        return wrapped if isinstance(wrapped, str) and len(self._form) == 1 else self._json_text


def context_block(payload: Payload, *, source: str | None, event: str | None) -> str:
    """The JSON that follows `Context:` in the message to the agent."""
    data = payload.as_json().replace("\n", "\n  ")
    return f'{{\n  "source": {as_json(source)},\n  "event": {as_json(event)},\n  "data": {data}\n}}'
