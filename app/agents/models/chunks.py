"""Checks a host's stream on its way to the library.

The library takes a stream that was cut off for a whole one, and passes over errors in shapes that it does not know.
"""

import asyncio
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any

import httpx

from app.agents.bodies import error_object
from app.agents.endpoint import AgentEndpoint
from app.agents.interface import CallError, Ending
from app.agents.models.answers import is_whole
from app.agents.refusals import error_in
from app.agents.response import CLOSED_EARLY, AgentResponse, drain
from app.agents.sse import ServerEvent

USAGE_SECONDS = 5.0  # to wait for the token count, which follows the finish reason
MOST_CHARACTERS = 16_000_000  # the library keeps all of an answer and of the thinking before it

_BAD_NATIVE_REASON = re.compile(
    "tokens|length|incomplete|error|malformed|filter|safety|recitation|prohibited|blocklist|refusal", re.IGNORECASE
)

Chunk = dict[str, Any]


@dataclass
class ChunkReader:
    """For a host that always ends a reply with its reason, whose absence then shows that the stream was cut."""

    endpoint: AgentEndpoint
    response: AgentResponse
    _characters: int = 0

    async def read(self) -> AsyncGenerator[Chunk]:
        if not self.response.streams:
            raise CallError.of(self.endpoint.unreadable(self.response, "a stream"))
        async with aclosing(self.response.events(unterminated=True)) as events:
            async for event in events:
                if chunk := self._chunk_in(event):
                    self._count(chunk)
                    yield chunk

    def _chunk_in(self, event: ServerEvent) -> Chunk | None:
        if event.cut:
            raise CallError(Ending.FAILED, f"{self.endpoint.title} sent a part of its answer that is too large.")
        if event.name != "error" and (chunk := event.json()):
            return chunk
        if event.name == "ping" or (event.name != "error" and event.data.strip() in ("", "{}", "[DONE]")):
            return None
        if event.name != "error" and event.data.lstrip().startswith("{"):
            raise CallError(Ending.UNKNOWN, f"{self.endpoint.title} sent a part of its answer that could not be read.")
        return self._error(error_object(event.data))

    def _error(self, body: Chunk) -> Chunk:
        if not isinstance(body.get("error"), dict):  # no SDK would take it for an error
            raise CallError.of(self.response.reported(error_in(body)))
        return body

    def _count(self, kept: object) -> None:
        self._characters += len(str(kept))
        if self._characters > MOST_CHARACTERS:
            raise CallError(Ending.FAILED, f"{self.endpoint.title} sent an answer that did not end.")


@dataclass
class CompletionReader(ChunkReader):
    """For OpenAI's chat completions, which each host bends in its own way."""

    _finish_reason: str | None = None
    _call_ids: list[str] = field(default_factory=list)
    _places: dict[int, int] = field(default_factory=dict)  # in `_call_ids`, by the host's index

    async def read(self) -> AsyncGenerator[Chunk]:
        """Raises `CallError` unless the host is known to have finished."""
        if not self.response.streams:  # it has ignored `stream`
            whole = await self.response.read()
            if not (whole.get("choices") or error_in(whole)):
                raise CallError.of(self.endpoint.unreadable(self.response, "a completion"))
            yield self._normalized(whole)
            return
        async with aclosing(self.response.events(unterminated=True)) as events:
            while event := await self._next(events):
                if event.data.strip() == "[DONE]":
                    await drain(events)
                    return
                if self._finish_reason and _is_broken(event):  # no more than the token count is lost
                    continue
                if chunk := self._chunk_in(event):
                    yield self._normalized(chunk)
        if self._finish_reason is None:
            raise CallError.of(CLOSED_EARLY)

    async def _next(self, events: AsyncGenerator[ServerEvent]) -> ServerEvent | None:
        if self._finish_reason is None:
            return await anext(events, None)
        with suppress(httpx.HTTPError, TimeoutError):  # the answer is complete, whatever becomes of the stream
            async with asyncio.timeout(USAGE_SECONDS):
                return await anext(events, None)
        return None

    def _normalized(self, chunk: Chunk) -> Chunk:
        """Only what the library needs, so that no oddity elsewhere in a chunk can trouble it."""
        if chunk.get("error") or (not chunk.get("choices") and error_in(chunk)):
            return self._error(chunk)
        normalized: Chunk = {"model": str(chunk.get("model") or ""), "usage": chunk.get("usage"), "choices": []}
        match chunk.get("choices"):
            case [{"error": error}, *_] if error:
                return self._error({"error": error})
            case [dict(choice), *_]:
                delta = choice.get("delta") or choice.get("message") or {}
                self._count(delta)
                self._tell_calls_apart(delta)
                if is_whole(self._finish_reason or "stop"):  # a later reason does not undo a bad one
                    self._finish_reason = _finish_reason(choice, delta) or self._finish_reason
                normalized["choices"] = [{"index": 0, "delta": delta, "finish_reason": self._finish_reason}]
        return normalized

    def _tell_calls_apart(self, delta: Chunk) -> None:
        """Some hosts give every call the index 0, and the library would join them into one."""
        for call in delta.get("tool_calls") or ():
            if (index := call.get("index")) is None:
                continue
            place, is_named = self._places.get(index), (call.get("function") or {}).get("name")
            if place is None or (is_named and call.get("id") and call["id"] != self._call_ids[place]):
                self._places[index] = place = len(self._call_ids)
                self._call_ids.append(call.get("id"))
            call["index"] = place

    def _error(self, body: Chunk) -> Chunk:
        """In OpenAI's shape."""
        details = body["error"] if isinstance(body.get("error"), dict) else body
        return {"error": {"message": error_in(body), "code": details.get("code"), "type": details.get("type")}}


def _is_broken(event: ServerEvent) -> bool:
    return not event.cut and event.name != "error" and event.data.lstrip().startswith("{") and not event.json()


def _finish_reason(choice: Chunk, delta: object) -> str:
    if isinstance(delta, dict) and delta.get("function_call"):  # the old form of a tool call, which the library ignores
        return "function_call"
    native = str(choice.get("native_finish_reason"))  # a router's `stop` can hide the host's own reason
    return native if _BAD_NATIVE_REASON.search(native) else str(choice.get("finish_reason") or "")
