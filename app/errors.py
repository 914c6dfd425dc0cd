"""Refusals. Each carries its HTTP status, and its text is safe to show to the caller."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any, ClassVar


class Refusal(Exception):
    status: ClassVar[int]
    headers: Mapping[str, str] = MappingProxyType({})
    field: tuple[str, ...] = ()  # of the request, where the text does not begin with its name


@contextmanager
def concerning(*field: str) -> Iterator[None]:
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


def explain(problems: Sequence[Mapping[str, Any]], spell: Callable[[str], str] = str) -> str:
    """Pydantic's findings as one line. It leaves out the values, since any of them may be a secret."""

    def sentence(problem: Mapping[str, Any]) -> str:
        field = spell(".".join(str(part)[:80] for part in problem["loc"]))
        reason = problem["msg"].removeprefix("Value error, ")[:400]
        return f"{field}: {reason}" if field else reason

    return "; ".join(map(sentence, problems[:5]))
