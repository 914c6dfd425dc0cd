"""An agent for trying the service without a model. It speaks the Dynamic Agents protocol and describes its input."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Iterator
from typing import Any

from fastapi import FastAPI, HTTPException
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from app.agents.bodies import json_object
from app.dev import demo_model
from app.dev.demo_output import typed_answer

NAME = "demo"
PAUSE_SECONDS = 0.03  # between events, so that output can be seen to stream
MAX_QUOTE_CHARACTERS = 300
MAX_FIELDS_NAMED = 12

_INTRODUCTION = "**This is the demo agent, not a model.** It only describes what it was sent."
_NEXT_STEP = "For a real one, start `autonomous dev` with `--model` or `--agents-file`."
_CONTEXT_HEADING = "\n\nContext:\n"


class _Conversation(BaseModel):
    agent_id: str
    conversation_id: str


class _Start(_Conversation):
    message: str


def create_demo_agent() -> FastAPI:
    app = FastAPI(title="Demo agent", openapi_url=None)
    app.include_router(demo_model.router)
    streaming: set[str] = set()

    async def stream(call: _Start) -> AsyncIterator[str]:
        streaming.add(call.conversation_id)
        try:
            for event, data in _events(call.message):
                yield f"event: {event}\ndata: {json.dumps(data)}\n\n"
                if event != "done":
                    await asyncio.sleep(PAUSE_SECONDS)
                if call.conversation_id not in streaming:
                    return
        finally:
            streaming.discard(call.conversation_id)

    @app.post("/api/v1/chat/stream/start")
    async def start(call: _Start) -> StreamingResponse:
        _require_demo(call.agent_id)
        return StreamingResponse(stream(call), media_type="text/event-stream")

    @app.post("/api/v1/chat/stream/cancel")
    async def cancel(conversation: _Conversation) -> dict[str, object]:
        cancelled = conversation.conversation_id in streaming
        streaming.discard(conversation.conversation_id)
        return {"success": True, "cancelled": cancelled, **conversation.model_dump()}

    @app.get("/api/v1/agents/{agent_id}/probe")
    async def probe(agent_id: str) -> dict[str, object]:
        _require_demo(agent_id)
        return {"id": agent_id, "name": "Demo agent", "enabled": True}

    return app


def _require_demo(agent_id: str) -> None:
    """A misspelt name must fail, and not succeed with an answer from the wrong agent."""
    if agent_id != NAME:
        raise HTTPException(404, "Agent not found")


def _events(message: str) -> Iterator[tuple[str, dict[str, object]]]:
    prompt, payload = _prompt_and_payload(message)
    call: dict[str, object] = {"tool_call_id": "demo-1", "namespace": []}
    yield "tool_start", {**call, "tool_name": "read_message", "args": {"characters": len(message)}}
    yield "tool_end", {**call, "result": "Found a prompt." if payload is None else "Found a prompt and a payload."}
    facts = [f"- **Prompt:** {_literal(prompt)}", *_describe(payload)]
    answer = typed_answer(message) or "\n".join([_INTRODUCTION, "", *facts, "", _NEXT_STEP])
    for line in answer.splitlines(keepends=True):
        yield "content", {"text": line, "namespace": []}
    yield "done", {}


def _prompt_and_payload(message: str) -> tuple[str, object]:
    """The payload is None unless a delivery came with the message."""
    prompt, heading, rest = message.rpartition(_CONTEXT_HEADING)
    context = json_object(rest)
    return (prompt, context["data"]) if heading and "data" in context else (message, None)


def _describe(payload: Any) -> Iterator[str]:
    match payload:
        case {"pull_request": {"number": int(number), "title": str(title)}}:
            yield f"- **Pull request #{number}:** {_literal(title)}"
        case {"issue": {"number": int(number), "title": str(title)}}:
            yield f"- **Issue #{number}:** {_literal(title)}"
        case dict() if payload:
            more = ", …" if len(payload) > MAX_FIELDS_NAMED else ""
            yield f"- **Payload fields:** {', '.join(map(_literal, list(payload)[:MAX_FIELDS_NAMED]))}{more}"
        case _:
            yield "- **Payload:** none"
    match payload:
        case {"action": str(action), "repository": {"full_name": str(repository)}, "sender": {"login": str(sender)}}:
            yield f"- **Event:** {_literal(action)} by {_literal(sender)} in {_literal(repository)}"


def _literal(text: str) -> str:
    """One short line of inline code, in which a sender's Markdown, HTML and links stay text."""
    line = " ".join(text[:MAX_QUOTE_CHARACTERS].split()) + ("…" if len(text) > MAX_QUOTE_CHARACTERS else "")
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"`{line}`" if line and len(fence) == 1 else f"{fence} {line} {fence}"
