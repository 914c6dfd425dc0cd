"""An agent's HTTP response, and reading its body."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any

import httpx

from app.agents.bodies import read_reply
from app.agents.interface import Ending, Outcome
from app.agents.refusals import quote
from app.agents.sse import MAX_EVENT_BYTES, EndlessEvent, EventParser, ServerEvent

DRAIN_SECONDS = 0.5
EVENTS_AT_A_TIME = 20
EVENT_STREAM = "text/event-stream"

CLOSED_EARLY = Outcome(
    Ending.UNKNOWN, "The stream closed before the agent had finished. The turn may have been cancelled."
)


@dataclass(frozen=True)
class AgentResponse:
    """A response whose body is still to be read, and the token or key that it was asked with."""

    response: httpx.Response
    secret: str | None = field(repr=False)
    max_event_bytes: int = MAX_EVENT_BYTES

    @property
    def streams(self) -> bool:
        return str(self.response.headers.get("Content-Type", "")).lower().startswith(EVENT_STREAM)

    async def whole(self) -> dict[str, Any]:
        return await read_reply(self.response, self.max_event_bytes)

    async def events(self, *, unterminated: bool = False) -> AsyncGenerator[ServerEvent]:
        """With `unterminated`, a last event counts even without the blank line that should end it.

        Reading what has already arrived never waits, so a fast stream must give way to the worker's other runs.
        """
        parser = EventParser(self.max_event_bytes)
        async for chunk in self.response.aiter_bytes():
            for count, event in enumerate(parser.feed(chunk), 1):
                yield event
                if count % EVENTS_AT_A_TIME == 0:
                    await asyncio.sleep(0)
            await asyncio.sleep(0)
        for event in parser.feed(b"\n\n" if unterminated else b""):
            yield event

    async def read_events(self, read: Callable[[ServerEvent], Outcome | None]) -> Outcome:
        async with aclosing(self.events()) as events:
            async for event in events:
                if outcome := read(event):
                    await drain(events)
                    return outcome
        return CLOSED_EARLY

    def quote(self, text: str) -> str:
        return quote(text, self.secret)

    def reported(self, error: str, ending: Ending = Ending.FAILED) -> Outcome:
        return Outcome(ending, f"The agent reported an error: {self.quote(error) or 'it gave no reason.'}")


Refusals = Callable[[AgentResponse, dict[str, Any]], Outcome]
"""What a status that is not a success means, given the body that came with it."""


async def drain(events: AsyncGenerator[ServerEvent]) -> None:
    """Only a response that was read to its end leaves a connection to reuse. The outcome stands either way."""
    with suppress(httpx.HTTPError, TimeoutError, EndlessEvent):
        async with asyncio.timeout(DRAIN_SECONDS):
            async for _ in events:
                pass
