"""A conversation in Pydantic AI's terms, and its response in ours."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import messages as library
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition as LibraryTool

from app.agents.models.conversation import AssistantMessage, Message, ToolCall, ToolDefinition, ToolResult, UserMessage
from app.agents.models.tool_names import name_at_host

_RESPONSE = TypeAdapter(library.ModelResponse)


def history_of(system_prompt: str | None, messages: Sequence[Message]) -> list[library.ModelMessage]:
    history: list[library.ModelMessage] = []
    parts: list[library.ModelRequestPart] = [library.SystemPromptPart(system_prompt)] if system_prompt else []
    names: dict[str, str] = {}
    for message in messages:
        match message:
            case UserMessage(text):
                parts.append(library.UserPromptPart(text))
            case ToolResult(call_id, text, failed):
                parts.append(
                    library.ToolReturnPart(names[call_id], text, call_id, outcome="failed" if failed else "success")
                )
            case AssistantMessage(text, stored):
                response = (
                    _RESPONSE.validate_json(stored) if stored else library.ModelResponse([library.TextPart(text)])
                )
                names = {part.tool_call_id: part.tool_name for part in response.tool_calls}
                history += [library.ModelRequest(parts), response]
                parts = []
    return [*history, library.ModelRequest(parts)]


def parameters_of(tools: Sequence[ToolDefinition], output_schema: Mapping[str, Any] | None) -> ModelRequestParameters:
    definitions = [
        LibraryTool(
            name=name_at_host(tool.name),
            description=tool.description,
            parameters_json_schema=dict(tool.input_schema),
            strict=False,
        )
        for tool in tools
    ]
    return ModelRequestParameters(function_tools=definitions)


def stored_form(response: library.ModelResponse) -> str:
    return _RESPONSE.dump_json(response, exclude_none=True).decode()


def tool_calls_in(response: library.ModelResponse, tools: Sequence[ToolDefinition]) -> list[ToolCall]:
    names = {name_at_host(tool.name): tool.name for tool in tools}
    return [
        ToolCall(part.tool_call_id, names.get(part.tool_name, part.tool_name), _arguments(part.args))
        for part in response.tool_calls
    ]


def _arguments(given: str | dict[str, Any] | None) -> dict[str, Any] | None:
    try:
        value = json.loads(given) if given and isinstance(given, str) else given or {}
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
