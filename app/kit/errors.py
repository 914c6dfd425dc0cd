"""Refusals. Each carries its HTTP status, and its text is safe to show to the caller."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import MappingProxyType
from typing import ClassVar, Self

MOST_EXPLAINED = 5
_NAMED = re.compile(r"([a-z_]+(?:\.[^.:]+)*): (.+)", re.DOTALL)


@dataclass(frozen=True)
class FieldError:
    field: tuple[str | int, ...]
    message: str

    @property
    def name(self) -> str:
        return ".".join(str(part)[:80] for part in self.field)

    def alone(self) -> "FieldError":
        """With a message that can stand beside its field, and not only after the field's name."""
        begins_with_word = re.match(r"[a-z]+\b", self.message)
        return FieldError(self.field, self.message[0].upper() + self.message[1:]) if begins_with_word else self


class Refusal(Exception):
    status: ClassVar[int]
    headers: Mapping[str, str] = MappingProxyType({})
    field: tuple[str | int, ...] = ()  # of the request, where the text does not begin with its name
    _errors: Sequence[FieldError] = ()

    @classmethod
    def of(cls, errors: Sequence[FieldError]) -> Self:
        refusal = cls(as_sentences(errors))
        refusal._errors = errors
        return refusal

    @property
    def errors(self) -> list[FieldError]:
        """The fields that are to blame."""
        if self._errors:
            return [each for each in self._errors if each.field]
        if named := _NAMED.fullmatch(str(self)):
            return [FieldError(tuple(named[1].split(".")), named[2])]
        return [FieldError(self.field, str(self))] if self.field else []


@contextmanager
def concerning(*field: str | int) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        refusal.field = field
        raise


class BadRequest(Refusal):
    status = 400


class Unauthorized(Refusal):
    status = 401


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class Conflict(Refusal):
    status = 409


class Outdated(Conflict):
    """Another writer got there first. Looking again will do."""


class PreconditionFailed(Refusal):
    status = 412


class TooLarge(Refusal):
    status = 413


class Invalid(Refusal):
    status = 422


class OverCapacity(Refusal):
    status = 429
    headers = MappingProxyType({"Retry-After": "1"})


class RateLimited(OverCapacity):
    def __init__(self, text: str, *, retry_after: int) -> None:
        super().__init__(text)
        self.headers = MappingProxyType({"Retry-After": str(retry_after)})


class BadGateway(Refusal):
    status = 502


class Unavailable(Refusal):
    status = 503
    headers = MappingProxyType({"Retry-After": "5"})


class CannotStart(Exception):
    """The process cannot start. The text is one line that names the setting or the cause."""


def as_sentences(errors: Sequence[FieldError], spell: Callable[[str], str] = str) -> str:
    shown = [f"{name}: {each.message}" if (name := spell(each.name)) else each.message for each in errors]
    more = len(shown) - MOST_EXPLAINED
    return " ".join(shown[:MOST_EXPLAINED]) + (f" And {more} more." if more > 0 else "")
