"""What a server sends, made small enough to keep and to show a model."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress

import mcp.types as mcp

from app.agents.text import CUT_MARK, BoundedText, shorten
from app.agents.tools.interface import ListedTool, ToolResult

LONGEST_DESCRIPTION_BYTES = 10_000
_TOOL_NAME = re.compile(r"[A-Za-z0-9_./-]{1,128}")

WANTS_INPUT = ToolResult("The tool asked its user for input, and an unattended run has no user to ask.", is_error=True)


def listed(tools: Iterable[mcp.Tool]) -> dict[str, ListedTool]:
    """A name that the protocol forbids is left out: names are shown to whoever approves a call."""
    return {
        tool.name: ListedTool(
            shorten(tool.description or "", LONGEST_DESCRIPTION_BYTES),
            tool.input_schema,
            writes=tool.annotations is not None and tool.annotations.read_only_hint is False,
        )
        for tool in tools
        if _TOOL_NAME.fullmatch(tool.name)
    }


def result_of(reply: mcp.CallToolResult, limit: int) -> ToolResult:
    as_json = ""
    if reply.structured_content is not None:
        with suppress(ValueError):
            as_json = json.dumps(reply.structured_content, ensure_ascii=False, allow_nan=False)
    text = BoundedText(limit, "\n".join(map(_text_of, reply.content)) or as_json)
    structured = reply.structured_content if 0 < len(as_json.encode()) <= limit else None
    if structured is None and reply.structured_content is not None:  # the text may be only a summary of it
        return ToolResult(str(text).removesuffix(CUT_MARK) + CUT_MARK, is_error=reply.is_error, cut=True)
    return ToolResult(str(text), structured, reply.is_error, text.cut)


def error_of(message: str, limit: int) -> ToolResult:
    text = BoundedText(limit, message)
    return ToolResult(str(text), is_error=True, cut=text.cut)


def _text_of(block: mcp.ContentBlock) -> str:
    match block:
        case mcp.TextContent(text=text) | mcp.EmbeddedResource(resource=mcp.TextResourceContents(text=text)):
            return text
        case mcp.ResourceLink():
            return f"[link to {block.name}: {block.uri}]"
        case mcp.EmbeddedResource():
            return f"[left out: the file {block.resource.uri}, which is not text]"
        case _:
            return f"[left out: {block.type} of type {block.mime_type}]"
