"""What the client for models needs of each kind of host."""

from contextlib import AbstractAsyncContextManager
from typing import Protocol

from pydantic_ai.models import Model

from app.agents.interface import AgentCall, Owner, Probe


class Host(Protocol):
    def connect(self, call: AgentCall) -> AbstractAsyncContextManager[Model]:
        """The library's model, for one request on behalf of `call`. It never retries: that is for dispatch to decide.

        Raises `CallError` in place of the library's errors, and on leaving if the answer did not come whole.
        """

    async def probe(self, owner: Owner) -> Probe:
        """Check, at no cost, that the host would take a request."""
