"""What the rest of the service knows about tools."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Protocol

from app.agents.interface import BeforeSend, Owner
from app.agents.tools.grants import Grant

LONGEST_FUNCTION_NAME = 64


@dataclass(frozen=True)
class ListedTool:
    """A tool as its server describes it."""

    description: str
    schema: dict[str, Any]  # of its arguments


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
    """Both methods raise `CallError`. Its ending is `UNKNOWN` unless the server provably did not start the call."""

    acts_as: frozenset[str]

    async def list_tools(self, owner: Owner) -> Mapping[str, ListedTool]: ...

    async def call(
        self, owner: Owner, tool: str, arguments: Mapping[str, Any], key: str | None, before_send: BeforeSend
    ) -> ToolResult: ...

    async def aclose(self) -> None: ...


def function_name(tool: str) -> str:
    """A tool's name as a model is told it. Hosts allow only 64 letters, digits, _ and -."""
    server, _, name = tool.partition(".")
    plain = f"{server}__{name}"
    fitted = re.sub(r"[^A-Za-z0-9_-]", "_", plain)
    if fitted == plain and len(plain) <= LONGEST_FUNCTION_NAME and "__" not in f"{server}_":
        return plain
    digest = sha256(tool.encode()).hexdigest()[:8]  # keeps apart the names that would now read alike
    return f"{fitted[: LONGEST_FUNCTION_NAME - len(digest) - 1]}_{digest}"
