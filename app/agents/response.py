"""An agent's HTTP response."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any

import httpx

from app.agents.bodies import read_json
from app.agents.interface import CallError, Ending, Outcome
from app.agents.refusals import quote
from app.agents.sse import MAX_EVENT_BYTES, EventParser, ServerEvent

DRAIN_SECONDS = 0.5
EVENTS_AT_A_TIME = 20
EVENT_STREAM = "text/event-stream"

CLOSED_EARLY = Outcome(
    Ending.UNKNOWN, "The stream closed before the agent had finished. The call may have been cancelled."
)


@dataclass
class AgentResponse:
    http: httpx.Response
    secret: str | None = field(repr=False)  # the request's token or key, which no quote may show
    max_event_bytes: int = MAX_EVENT_BYTES
    body: dict[str, Any] = field(default_factory=dict)  # a refusal's at once, and any other after `read`

    @property
    def streams(self) -> bool:
        return str(self.http.headers.get("Content-Type", "")).lower().startswith(EVENT_STREAM)

    async def read(self) -> dict[str, Any]:
        self.body = await read_json(self.http, self.max_event_bytes)
        return self.body

    async def events(self, *, unterminated: bool = False) -> AsyncGenerator[ServerEvent]:
        """With `unterminated`, the last event counts even without the blank line that should end it."""
        parser = EventParser(self.max_event_bytes)
        async for chunk in self.http.aiter_bytes():
            for count, event in enumerate(parser.feed(chunk), 1):
                yield event
                if count % EVENTS_AT_A_TIME == 0:
                    await asyncio.sleep(0)  # a fast stream never waits, and would starve the worker's other runs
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


async def drain(events: AsyncGenerator[ServerEvent]) -> None:
    """Reads to the end, if that comes soon, so that the connection can be reused."""
    with suppress(httpx.HTTPError, TimeoutError, CallError):
        async with asyncio.timeout(DRAIN_SECONDS):
            async for _ in events:
                pass
