"""What the rest of the service knows about tools."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from app.agents.interface import BeforeSend, Owner
from app.agents.tools.grants import Grant


@dataclass(frozen=True)
class ListedTool:
    """A tool as its server describes it."""

    description: str
    schema: dict[str, Any]  # of its arguments
    writes: bool = False  # its server says so, which serves only to warn the operator


@dataclass(frozen=True)
class Tool:
    """A tool that an agent is granted."""

    name: str  # server.tool
    description: str
    schema: dict[str, Any]
    grant: Grant


@dataclass(frozen=True)
class ToolResult:
    """What a server answered. It is a stranger's text, so it is never logged."""

    text: str  # for a model or a person; it ends with a mark if it is cut
    structured: Any = None  # the result as JSON, if the server sent that and it fits the limit
    is_error: bool = False
    cut: bool = False


class ToolServer(Protocol):
    """Both methods raise `CallError`. Its ending is `UNKNOWN` unless the server provably did not start a call."""

    async def list_tools(self, owner: Owner, *, fresh_token: bool = False) -> Mapping[str, ListedTool]: ...

    async def call(
        self, owner: Owner, tool: Tool, arguments: Mapping[str, Any], key: str | None, before_send: BeforeSend
    ) -> ToolResult: ...
