"""A conversation in Pydantic AI's terms, and its response in ours."""

import uuid
from collections.abc import MutableMapping, Sequence
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    SystemPromptPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_core import from_json, to_json

from app.agents.models.conversation import AssistantMessage, Message, ToolDefinition, ToolMessage, ToolUse, UserMessage
from app.agents.models.tool_names import name_at_host
from app.agents.text import shorten, well_formed
from app.agents.transcript import MAX_NAME_BYTES

_RESPONSE = TypeAdapter(ModelResponse)
# Thinking goes back only to the provider and the model that it came from.
_STORED = {"parts", "model_name", "provider_name", "canonical_system"}


def history_of(
    system_prompt: str | None, messages: Sequence[Message], parsed: MutableMapping[AssistantMessage, ModelResponse]
) -> list[ModelMessage]:
    """Each round sends all earlier replies again, so it keeps them in `parsed`."""
    history: list[ModelMessage] = []
    parts: list[ModelRequestPart] = [SystemPromptPart(system_prompt)] if system_prompt else []
    names: dict[str, str] = {}
    for message in messages:
        match message:
            case UserMessage(text):
                parts.append(UserPromptPart(text))
            case ToolMessage(call_id, text, failed):
                parts.append(ToolReturnPart(names[call_id], text, call_id, outcome="failed" if failed else "success"))
            case AssistantMessage(text, stored):
                if (response := parsed.get(message)) is None:
                    response = _RESPONSE.validate_json(stored) if stored else ModelResponse([TextPart(text)])
                    parsed[message] = response
                names = {part.tool_call_id: part.tool_name for part in response.tool_calls}
                history += [ModelRequest(parts), response]
                parts = []
    return [*history, ModelRequest(parts)]


def make_storable(response: ModelResponse) -> None:
    """A stream can split a character in two, and some hosts give all of a reply's calls one id."""
    ids = set()
    for part in response.parts:
        if isinstance(part, TextPart | ThinkingPart):
            part.content = well_formed(part.content)
        elif isinstance(part, ToolCallPart):
            part.args = well_formed(part.args) if isinstance(part.args, str) else part.args
            if part.tool_call_id in ids:
                part.tool_call_id = f"call_{uuid.uuid4().hex}"
            ids.add(part.tool_call_id)


def stored_form(response: ModelResponse) -> bytes:
    return _RESPONSE.dump_json(response, include=_STORED, exclude_none=True)


def tool_calls_in(response: ModelResponse, tools: Sequence[ToolDefinition]) -> list[ToolUse]:
    names = {name_at_host(tool.name): tool.name for tool in tools}
    return [
        ToolUse(
            part.tool_call_id,
            names.get(part.tool_name) or shorten(part.tool_name, MAX_NAME_BYTES),
            _arguments(part.args),
        )
        for part in response.tool_calls
    ]


def _arguments(given: str | dict[str, Any] | None) -> dict[str, Any] | None:
    try:
        text = given if isinstance(given, str) else to_json(given or {}).decode()
        value = from_json(text.strip() or "{}", allow_inf_nan=False)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
