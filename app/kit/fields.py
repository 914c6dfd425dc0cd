"""Field types that several models share, and helpers for their values."""

import json
from collections.abc import Container, Iterable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, ClassVar, Self, TypeVar

import bson
from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, StringConstraints, model_validator
from pydantic_core import to_jsonable_python

from app.kit.validation import in_words

T = TypeVar("T")

LONGEST_PROMPT = 200_000
LARGEST_OBJECT_BYTES = 64 * 2**10
LONGEST_DURATION = timedelta(days=30)


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def storable(value: T) -> T:
    try:
        size = len(bson.encode({"": value}))
    except (bson.InvalidDocument, OverflowError):
        raise ValueError("must hold no integer over 64 bits and no key with a NUL") from None
    if size > LARGEST_OBJECT_BYTES:
        raise ValueError(f"must be at most {LARGEST_OBJECT_BYTES} bytes")
    return value


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC)
    except OverflowError:
        raise ValueError("must be in the years 1 to 9999 in UTC") from None


Instant = Annotated[AwareDatetime, AfterValidator(_in_utc)]
NotBlank = AfterValidator(_not_blank)
Name = Annotated[str, StringConstraints(max_length=500), NotBlank]
Description = Annotated[str, StringConstraints(max_length=10_000)]
Prompt = Annotated[str, StringConstraints(max_length=LONGEST_PROMPT), NotBlank]
AgentId = Annotated[
    str,
    StringConstraints(strip_whitespace=True, max_length=200, pattern=r"^[A-Za-z0-9._-]*$"),
    in_words("must hold only letters, digits, dots, _ and -"),
]
Email = Annotated[
    str,
    StringConstraints(strip_whitespace=True, max_length=320, pattern=r"^[^\s@]+@[^\s@]+$"),
    in_words("must be an email address"),
]
Team = Annotated[
    str,
    StringConstraints(strip_whitespace=True, pattern=r"^[^\x00-\x1f]{1,200}$"),
    in_words("must be a group's name: 1 to 200 characters on one line"),
]
JsonObject = Annotated[dict[str, Any], AfterValidator(storable)]
InputName = Annotated[
    str,
    StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$"),
    in_words("must be 1 to 64 letters, digits, _ and -, and begin with a letter or _"),
]
Inputs = Annotated[dict[InputName, Any], AfterValidator(storable)]
Duration = Annotated[int, Field(ge=1, le=int(LONGEST_DURATION.total_seconds()))]
EventType = Annotated[
    str,
    StringConstraints(strip_whitespace=True, pattern=r"^[^\x00-\x1f]{1,200}$"),
    in_words("must be 1 to 200 characters on one line"),
]


class Editable(BaseModel):
    """A model that the CAIPE UI replaces whole although it does not know every field.

    A field named in `KEPT` keeps its stored value when a request leaves it out, and null resets it.
    """

    KEPT: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _null_resets(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        nulls = (name for name in cls.KEPT if name in given and given[name] is None)
        return given | {name: cls.model_fields[name].get_default() for name in nulls}

    def keeping(self, stored: BaseModel) -> Self:
        return self.model_copy(update=pick(stored, set(self.KEPT) - self.model_fields_set))


def without_nulls(inputs: dict[str, Any]) -> dict[str, Any]:
    """To a playbook, an input that is null has not been given."""
    return {name: value for name, value in inputs.items() if value is not None}


def without(given: object, names: Container[str]) -> object:
    """For a request's read-only fields, so that what was read can be edited and sent back."""
    return {name: value for name, value in given.items() if name not in names} if isinstance(given, dict) else given


def same_json(one: object, other: object) -> bool:
    """Unlike `==`, this tells 0 from false and 1 from true. It takes models too."""
    first, second = (json.dumps(to_jsonable_python(each), sort_keys=True) for each in (one, other))
    return first == second


def pick(model: BaseModel, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(model, name) for name in names}
