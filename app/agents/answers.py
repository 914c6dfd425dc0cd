"""An agent's HTTP response: reading its body, and what its status means."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import httpx

from app.agents.bodies import read_reply
from app.agents.interface import Ending, Outcome
from app.agents.sse import MAX_EVENT_BYTES, EventParser, ServerEvent
from app.agents.text import shorten

DRAIN_SECONDS = 0.5
MAX_QUOTE_BYTES = 1000
EVENT_STREAM = "text/event-stream"


@dataclass(frozen=True)
class Answer:
    """A response whose body is still to be read, and the token or key that it was asked with."""

    response: httpx.Response
    secret: str | None = field(repr=False)

    @property
    def streams(self) -> bool:
        return str(self.response.headers.get("Content-Type", "")).lower().startswith(EVENT_STREAM)

    async def whole(self) -> dict[str, Any]:
        return await read_reply(self.response, MAX_EVENT_BYTES)

    async def read_events(self, read: Callable[[ServerEvent], Outcome | None]) -> Outcome:
        parser, chunks = EventParser(), self.response.aiter_bytes()
        async for chunk in chunks:
            for event in parser.feed(chunk):
                if outcome := read(event):
                    await _drain(chunks)
                    return outcome
        reason = "The stream closed before the agent had finished. The turn may have been cancelled."
        return Outcome(Ending.UNKNOWN, reason)

    def quote(self, text: str) -> str:
        """Makes the agent's account of a failure fit to show."""
        return shorten(text.replace(self.secret, "[token]") if self.secret else text, MAX_QUOTE_BYTES)

    def reported(self, error: str) -> Outcome:
        return Outcome(Ending.FAILED, f"The agent reported an error: {self.quote(error) or 'it gave no reason.'}")


Refusals = Callable[[Answer, Mapping[str, Any]], Outcome]
"""What a status that is not a success means, given the body that came with it."""


def outcome_of_status(status: int, reason: str, advice: str, url_setting: str) -> Outcome:
    """A call is never called safe to repeat without proof."""
    if status == 503:
        return Outcome(Ending.UNAVAILABLE, reason)
    if status in (408, 429):
        return Outcome(Ending.NOT_STARTED, reason)
    if status >= 502:
        return Outcome(Ending.UNKNOWN, f"{reason} That comes from a gateway, which may have passed the request on.")
    if status < 400:
        return Outcome(Ending.FAILED, f"{reason} Redirects are not followed: check {url_setting}.")
    return Outcome(Ending.FAILED, f"{reason} {advice}".rstrip())


def error_in(body: Mapping[str, Any]) -> str:
    match body:
        case {"error": {"message": str(text)}} | {"error": str(text)} | {"message": str(text)} | {"detail": str(text)}:
            return text
    return ""


async def _drain(chunks: AsyncIterator[bytes]) -> None:
    """Only a response that was read to its end leaves a connection to reuse. The outcome stands either way."""
    with suppress(httpx.HTTPError, TimeoutError):
        async with asyncio.timeout(DRAIN_SECONDS):
            async for _ in chunks:
                pass
