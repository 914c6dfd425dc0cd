"""Refusals. Each carries its HTTP status, and its text is safe to show to the caller."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import MappingProxyType
from typing import ClassVar, Self

from app.kit.validation import ErrorDetail, FieldError, field_errors

MOST_EXPLAINED = 5
_NAMED = re.compile(r"([a-z_]+(?:\.[^.:]+)*): (.+)", re.DOTALL)


class Refusal(Exception):
    status: ClassVar[int]
    headers: Mapping[str, str] = MappingProxyType({})
    field: tuple[str | int, ...] = ()  # of the request, where the text does not begin with its name
    _errors: Sequence[FieldError] = ()

    @classmethod
    def of(cls, errors: Sequence[FieldError]) -> Self:
        refusal = cls(_sentences(errors))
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


def explain(details: Sequence[ErrorDetail], spell: Callable[[str], str] = str, *, shape: object = None) -> str:
    """Pydantic's errors about a value of the type `shape`, as one line of sentences."""
    return _sentences(field_errors(details, shape), spell)


def _sentences(errors: Sequence[FieldError], spell: Callable[[str], str] = str) -> str:
    shown = [f"{name}: {each.message}" if (name := spell(each.name)) else each.message for each in errors]
    more = len(shown) - MOST_EXPLAINED
    return " ".join(shown[:MOST_EXPLAINED]) + (f" And {more} more." if more > 0 else "")
