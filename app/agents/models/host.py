"""What the client for models needs of each kind of host, and what their errors mean."""

from contextlib import AbstractAsyncContextManager
from typing import Protocol

from pydantic_ai import exceptions
from pydantic_ai.models import Model

from app.agents.interface import AgentCall, Ending, Owner, Probe


class Host(Protocol):
    def connect(self, call: AgentCall) -> AbstractAsyncContextManager[Model]:
        """The library's model, for one request. It never retries: that is for the dispatcher to decide.

        Raises `CallError` in place of the library's errors, and on leaving if the answer did not come whole.
        """

    async def probe(self, owner: Owner) -> Probe:
        """Checks, at no cost, that the host would take a request."""


def ending_of(error: exceptions.ModelAPIError) -> Ending:
    """A call to a model has no effect but its cost, so a host's own fault is retried."""
    match error:
        case exceptions.ModelQuotaExceededError():
            return Ending.FAILED
        case exceptions.ModelRateLimitError() | exceptions.ModelUnavailableError():
            return Ending.UNAVAILABLE
        case exceptions.ModelServerError() | exceptions.ModelTimeoutError():
            return Ending.NOT_STARTED
    return Ending.FAILED
