"""Checks and normalizes a stream of chat completion chunks on its way to the library.

The library takes a stream that was cut off for a whole one, and passes over errors in shapes that it does not know.
"""

import asyncio
import json
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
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


class ChunkNormalizer:
    def __init__(self, endpoint: AgentEndpoint) -> None:
        self._endpoint = endpoint
        self._finish_reason: str | None = None
        self._characters = 0

    async def normalize(self, response: AgentResponse) -> AsyncGenerator[bytes]:
        """Raises `CallError` unless the host is known to have finished."""
        if not response.streams:  # it has ignored `stream`
            whole = await response.read()
            if not (whole.get("choices") or error_in(whole)):
                raise CallError.of(self._endpoint.unreadable(response, "a completion"))
            yield _frame(self._normalized(whole))
            return
        async with aclosing(response.events(unterminated=True)) as events:
            while event := await self._next(events):
                if event.data.strip() == "[DONE]":
                    await drain(events)
                    return
                if chunk := self._chunk_in(event):
                    yield _frame(chunk)
        if self._finish_reason is None:
            raise CallError.of(CLOSED_EARLY)

    async def _next(self, events: AsyncGenerator[ServerEvent]) -> ServerEvent | None:
        if self._finish_reason is None:
            return await anext(events, None)
        with suppress(httpx.HTTPError, TimeoutError):  # the answer is complete, whatever becomes of the stream
            async with asyncio.timeout(USAGE_SECONDS):
                return await anext(events, None)
        return None

    def _chunk_in(self, event: ServerEvent) -> dict[str, Any] | None:
        if event.cut:
            raise CallError(Ending.FAILED, f"{self._endpoint.title} sent a part of its answer that is too large.")
        if event.name == "error":
            return _error(error_object(event.data))
        if chunk := event.json():
            return self._normalized(chunk)
        if event.name == "ping" or event.data.strip() in ("", "{}"):
            return None
        if event.data.lstrip().startswith("{"):
            if self._finish_reason:
                return None
            raise CallError(Ending.UNKNOWN, f"{self._endpoint.title} sent a part of its answer that could not be read.")
        return _error(error_object(event.data))

    def _normalized(self, chunk: dict[str, Any]) -> dict[str, Any]:
        """Only what the library needs, so that no oddity elsewhere in a chunk can trouble it."""
        if chunk.get("error") or (not chunk.get("choices") and error_in(chunk)):
            return _error(chunk)
        normalized: dict[str, Any] = {"model": chunk.get("model"), "usage": chunk.get("usage"), "choices": []}
        match chunk.get("choices"):
            case [{"error": error}, *_] if error:
                return _error({"error": error})
            case [dict(choice), *_]:
                delta = choice.get("delta") or choice.get("message") or {}
                self._count(delta)
                if is_whole(self._finish_reason or "stop"):  # a later reason does not undo a bad one
                    self._finish_reason = _finish_reason(choice, delta) or self._finish_reason
                normalized["choices"] = [{"index": 0, "delta": delta, "finish_reason": self._finish_reason}]
        return normalized

    def _count(self, delta: object) -> None:
        self._characters += len(str(delta))
        if self._characters > MOST_CHARACTERS:
            raise CallError(Ending.FAILED, f"{self._endpoint.title} sent an answer that did not end.")


def _finish_reason(choice: dict[str, Any], delta: object) -> str:
    if isinstance(delta, dict) and delta.get("function_call"):  # the old form of a tool call, which the library ignores
        return "tool_calls"
    native = str(choice.get("native_finish_reason"))  # a router's `stop` can hide the host's own reason
    return native if _BAD_NATIVE_REASON.search(native) else str(choice.get("finish_reason") or "")


def _error(body: dict[str, Any]) -> dict[str, Any]:
    """In OpenAI's shape."""
    details = body["error"] if isinstance(body.get("error"), dict) else body
    return {"error": {"message": error_in(body), "code": details.get("code"), "type": details.get("type")}}


def _frame(chunk: dict[str, Any]) -> bytes:
    return f"data: {json.dumps(chunk)}\n\n".encode()
