"""A tool server that speaks MCP. It is imported only if one is configured."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import httpx2
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.types import (
    CONNECTION_CLOSED,
    INTERNAL_ERROR,
    INVALID_REQUEST,
    PARSE_ERROR,
    REQUEST_TIMEOUT,
    CallToolResult,
    RequestParamsMeta,
)
from pydantic import ValidationError

from app.agents.endpoint import AgentEndpoint
from app.agents.interface import BeforeSend, CallError, Ending, Owner
from app.agents.refusals import quote
from app.agents.text import as_sentences
from app.agents.tools import streamable_http
from app.agents.tools.connection import MAX_MESSAGE_BYTES, MAX_PAGES, MAX_TOOLS, Connection, TooManyTools
from app.agents.tools.grants import Grant
from app.agents.tools.interface import ListedTool, Tool, ToolResult, ToolServer
from app.agents.tools.results import WANTS_INPUT, error_of, result_of
from app.agents.tools.stdio import Program
from app.kit.concurrency.background import Background

IDEMPOTENCY_KEY = "autonomous-agents/idempotency-key"

# The SDK, or a gateway, reports with these that no usable reply came. Any other code is the tool's own failure.
_NO_REPLY = (CONNECTION_CLOSED, REQUEST_TIMEOUT, PARSE_ERROR, INVALID_REQUEST)


@dataclass(eq=False)
class McpServer(ToolServer):
    """Each owner has a session of their own with a URL. A program is started once, for all owners."""

    address: AgentEndpoint | Program
    timeout_seconds: float
    max_result_bytes: int
    background: Background
    _connections: dict[Owner | None, Connection] = field(default_factory=dict)

    async def list_tools(self, owner: Owner, *, fresh_token: bool = False) -> Mapping[str, ListedTool]:
        if fresh_token and isinstance(self.address, AgentEndpoint) and self.address.tokens:
            self.address.tokens.forget(owner)
        try:
            return await self._list(self._connection(owner))
        except CallError as error:
            if error.outcome.ending is not Ending.NOT_STARTED:
                raise
        return await self._list(self._connection(owner))  # with a new session or token

    async def call(
        self, owner: Owner, tool: Tool, arguments: Mapping[str, Any], key: str | None, before_send: BeforeSend
    ) -> ToolResult:
        name, connection = tool.name.partition(".")[2], self._connection(owner)
        with connection.in_use():
            listed = (await self._list(connection)).get(name)
            if listed is None or listed.schema != tool.schema:
                change = "changed the arguments of" if listed else "no longer has"
                reason = f"{self.address.title} {change} the tool '{name}', so it was not called."
                raise CallError(Ending.FAILED, reason)
            session = await connection.session()
            if isinstance(self.address, AgentEndpoint) and self.address.tokens:
                await self.address.tokens.token_for(owner)  # so that no exchange comes between the check and the send
            await before_send()
            if connection.retired:
                raise CallError(Ending.NOT_STARTED, f"{self.address.title} had to be reconnected before the call.")
            meta = cast(RequestParamsMeta, {IDEMPOTENCY_KEY: key}) if key else None
            async with self._waiting_for(connection):
                try:
                    reply = await session.call_tool(name, dict(arguments), meta=meta, allow_input_required=True)
                except MCPError as error:
                    # Like an HTTP 500, an internal error can come after the tool has done its work.
                    if error.code in _NO_REPLY or (error.code == INTERNAL_ERROR and tool.grant is not Grant.READ):
                        raise
                    return error_of(error.message, self.max_result_bytes)
        return result_of(reply, self.max_result_bytes) if isinstance(reply, CallToolResult) else WANTS_INPUT

    def _connection(self, owner: Owner) -> Connection:
        if isinstance(self.address, Program):
            whose, transport = None, self.address.connect
        else:
            whose, transport = owner, partial(streamable_http.connect, self.address, owner)
        if whose not in self._connections:
            self._connections[whose] = Connection(transport, self.background, partial(self._forget, whose))
        return self._connections[whose]

    def _forget(self, whose: Owner | None) -> None:
        del self._connections[whose]

    async def _list(self, connection: Connection) -> Mapping[str, ListedTool]:
        """This starts no work, so whatever stops it leaves nothing unknown."""
        try:
            with connection.in_use():
                async with self._waiting_for(connection, garbled=Ending.FAILED):
                    return await connection.tools()
        except CallError as error:
            if error.outcome.ending is Ending.UNKNOWN:
                raise CallError.of(replace(error.outcome, ending=Ending.UNAVAILABLE)) from None
            raise

    @asynccontextmanager
    async def _waiting_for(self, connection: Connection, garbled: Ending = Ending.UNKNOWN) -> AsyncIterator[None]:
        """Applies the deadline, and turns every failure into a `CallError`."""
        title = self.address.title
        try:
            async with asyncio.timeout(self.timeout_seconds):
                yield
        except CallError:
            raise
        except (TimeoutError, ConnectionClosedError, ConnectionError) as error:
            if isinstance(error.__cause__, streamable_http.RequestFailed):
                raise CallError.of(error.__cause__.outcome) from None
            if connection.opened:
                connection.retire()
            if isinstance(error, TimeoutError) or isinstance(error.__cause__, httpx2.TimeoutException):
                reason = f"{title} did not answer in {self.timeout_seconds:g} s (its timeout_seconds in AGENTS_FILE)."
            else:
                reason = f"{title} stopped, or its connection broke, before it answered."
            raise CallError(Ending.UNKNOWN, reason) from None
        except Exception as error:  # the SDK lets many kinds through for a reply that breaks the protocol
            raise CallError(garbled, as_sentences(f"{title} sent no usable answer: {_in_words(error)}")) from None


def _in_words(error: Exception) -> str:
    match error:
        case MCPError():
            return quote(error.message, None)
        case ValidationError():
            first = error.errors()[0]
            return quote(f"{'.'.join(map(str, first['loc']))} breaks the protocol ({first['msg']})", None)
        case TooManyTools():
            return f"its list is over {MAX_TOOLS} tools, {MAX_PAGES} pages or {MAX_MESSAGE_BYTES // 2**20} MiB"
    return f"it breaks the protocol ({type(error).__name__})"
