"""What all hosts share: one model of the library's for every request, and what its errors mean for a run."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any, ClassVar

from pydantic_ai import exceptions
from pydantic_ai.models import Model

from app.agents.endpoint import AgentEndpoint
from app.agents.interface import AgentCall, CallError, Ending, Owner, Probe
from app.agents.models.conversation import ModelError, PromptTooLong

# The words of hosts that the library does not know, or that it does not expect behind OpenAI's API.
_TOO_LONG = re.compile(
    r"context.(length|size|window)|(prompt|input) is too long|maximum (prompt length|number of tokens)|HTTP 413",
    re.IGNORECASE,
)


class RequestRejected(ModelError):
    """The request was turned down as it stood, at no cost."""


@dataclass
class Host(ABC):
    protocol: ClassVar[str]
    key_header: ClassVar[str | None] = None  # where it takes a key, if not as a bearer token
    closes_objects: ClassVar[bool] = False  # its structured output allows only the properties that a schema lists

    endpoint: AgentEndpoint
    model: str = ""
    parameters: Mapping[str, Any] = field(default_factory=dict)

    @abstractmethod
    def connect(self, call: AgentCall) -> AbstractAsyncContextManager[Model]:
        """The library's model, for one request. It never retries: that is for the dispatcher to decide.

        Raises `CallError` in place of the library's errors.
        """

    @abstractmethod
    async def probe(self, owner: Owner) -> Probe:
        """Checks, at no cost, that the host would take a request. Raises `CallError` if it cannot ask."""


def with_parameters(body: Mapping[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Objects are merged, and a null removes a field."""
    merged = dict(body)
    for name, value in parameters.items():
        if value is None:
            merged.pop(name, None)
        elif isinstance(value, dict) and isinstance(merged.get(name), dict):
            merged[name] = with_parameters(merged[name], value)
        else:
            merged[name] = value
    return merged


def call_error(error: exceptions.ModelAPIError, reason: str, retry_after: float | None) -> CallError:
    """A call to a model has no effect but its cost, so a host's own fault is retried."""
    match error:
        case exceptions.ModelRateLimitError() | exceptions.ModelUnavailableError():
            return CallError(Ending.UNAVAILABLE, reason, retry_after)
        case _ if isinstance(error, exceptions.ModelContextWindowExceededError) or _TOO_LONG.search(reason):
            return PromptTooLong(reason)
        case exceptions.ModelServerError() | exceptions.ModelTimeoutError():
            return CallError(Ending.NOT_STARTED, reason, retry_after)
        case exceptions.ModelAuthenticationError() | exceptions.ModelNotFoundError():
            return ModelError(reason)
        case exceptions.ModelRequestRejectedError() if not error.in_stream:
            return RequestRejected(reason)
    return ModelError(reason)
