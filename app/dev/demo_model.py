"""Plays a model that uses the demo's tools, by a fixed plan. It speaks OpenAI's protocol."""

import json
from typing import Any

from fastapi import APIRouter, Response
from pydantic import BaseModel

from app.agents.bodies import json_object
from app.dev.demo_output import typed_answer

Json = dict[str, Any]

_NOT_A_MODEL = "*This is the demo agent, not a model: it follows the same plan whatever the prompt says.*"

router = APIRouter(prefix="/v1")


class _Chat(BaseModel):
    messages: list[Json]
    tools: list[Json] = []


@router.get("/models")
async def list_models() -> Json:
    return {"data": [{"id": "demo"}]}


@router.post("/chat/completions")
async def complete(chat: _Chat) -> Response:
    prompt = max((index for index, each in enumerate(chat.messages) if each.get("role") == "user"), default=0)
    results = [str(each.get("content")) for each in chat.messages[prompt:] if each.get("role") == "tool"]
    text, tool, arguments = _next_move(results)
    delta: Json = {"role": "assistant", "content": text}
    if tool and f"shop__{tool}" in (each["function"]["name"] for each in chat.tools):
        function = {"name": f"shop__{tool}", "arguments": json.dumps(arguments)}
        delta["tool_calls"] = [{"index": 0, "id": f"demo-{len(results)}", "type": "function", "function": function}]
    elif typed := typed_answer(str(chat.messages[prompt].get("content"))):
        delta["content"] = typed
    elif tool:
        delta["content"] = f"{text} But this task does not let me use `shop.{tool}`.\n\n{_NOT_A_MODEL}"
    choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if "tool_calls" in delta else "stop"}
    return Response(f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n", media_type="text/event-stream")


def _next_move(results: list[str]) -> tuple[str, str | None, Json]:
    """What to say, and which tool to call with which arguments, given the results so far."""
    if not results:
        return "I will look at the services.", "list_services", {}
    if not (services := json_object(results[0]).get("services")):
        return f"I could not list the services.\n\n{_NOT_A_MODEL}", None, {}
    worst = max(services, key=lambda service: service["error_percent"])
    name, good = worst["name"], worst["previous_version"]
    rollback = {"service": name, "version": good}
    finding = f"{worst['error_percent']:g}% of the requests to {name} {worst['version']} fail."
    if len(results) == 1:
        return f"{finding} I will read its logs.", "get_logs", {"service": name}
    if len(results) == 2:
        return f"That release is at fault, so it should go back to {good}.", "roll_back", rollback
    return f"{finding}\n\n- **Cause:** {results[1]}\n- **Rollback:** {results[2]}\n\n{_NOT_A_MODEL}", None, {}
