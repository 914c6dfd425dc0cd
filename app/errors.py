"""Refusals. Each carries its HTTP status, and its text is safe to show to the caller."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import ClassVar


class Refusal(Exception):
    status: ClassVar[int]
    headers: ClassVar[Mapping[str, str]] = MappingProxyType({})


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


class TooLarge(Refusal):
    status = 413


class Invalid(Refusal):
    status = 422


class OverCapacity(Refusal):
    status = 429
    headers = MappingProxyType({"Retry-After": "1"})


class BadGateway(Refusal):
    status = 502


class Unavailable(Refusal):
    status = 503
    headers = MappingProxyType({"Retry-After": "5"})


class CannotStart(Exception):
    """The process cannot start. The text is one line that names the setting or the cause."""
