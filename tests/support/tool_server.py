"""A real MCP server, built on the official SDK. Run as a program, it speaks over stdio."""

import asyncio
import json
import os
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from starlette.requests import Request
from starlette.responses import Response

KEY = "autonomous-agents/idempotency-key"


@dataclass
class Received:
    tool: str
    arguments: dict
    key: str | None
    authorization: str | None


class ToolServer:
    """A call whose `text` starts with "hold" is recorded, and then waits for `release`.

    Over HTTP, one whose `text` starts with "lose" is made, but the first time a gateway loses its reply.
    """

    def __init__(self):
        self.url = ""
        self.calls: list[Received] = []
        self.release = asyncio.Event()
        self.requests: list[tuple[str, dict]] = []  # the method and headers of each, before the SDK sees it
        self.instead = {}  # by method: a reply of tests.support.agent, which is played in place of the SDK's
        self.mcp = MCPServer("notes", log_level="CRITICAL")
        for tool in (self.get_note, self.add_note, self.delete_note, self.get_sum, self.get_error, self.get_bytes):
            self.mcp.add_tool(tool)

    def count(self, method):
        return sum(each == method for each, _ in self.requests)

    def calls_with(self, text):
        """Tests share a server, so each picks out its calls by a text of its own."""
        return [call for call in self.calls if text in call.arguments.get("text", "")]

    def loses(self, message):
        text = message.get("params", {}).get("arguments", {}).get("text", "")
        return str(text).startswith("lose") and not self.calls_with(text)

    async def get_note(self, text: str, ctx: Context) -> str:
        """Reads a note."""
        await self._receive("get_note", ctx, text=text)
        return f"read {text}"

    async def add_note(self, text: str, ctx: Context) -> str:
        """Adds a note."""
        await self._receive("add_note", ctx, text=text)
        return f"added {text}"

    async def delete_note(self, text: str, ctx: Context) -> str:
        """Deletes a note."""
        await self._receive("delete_note", ctx, text=text)
        return f"deleted {text}"

    async def get_sum(self, a: int, b: int, ctx: Context) -> dict[str, Any]:
        """Adds two numbers."""
        await self._receive("get_sum", ctx, a=a, b=b)
        return {"sum": a + b}

    async def get_error(self, text: str, ctx: Context) -> str:
        """Fails."""
        await self._receive("get_error", ctx, text=text)
        raise ToolError(text)

    async def get_bytes(self, size: int, ctx: Context) -> str:
        """Returns a text of that size."""
        await self._receive("get_bytes", ctx, size=size)
        return "x" * size

    async def _receive(self, tool, ctx, **arguments):
        key = (ctx.request_context.meta or {}).get(KEY)
        self.calls.append(Received(tool, arguments, key, (ctx.headers or {}).get("authorization")))
        if arguments.get("text", "").startswith("hold"):
            await self.release.wait()


@asynccontextmanager
async def running_tool_server(port=0, **options):
    """Yield a server whose `url` goes in AGENTS_FILE. `options` go to the SDK's `streamable_http_app`."""
    # The program runs without these.
    from tests.support.agent import _Played
    from tests.support.serving import serve

    server = ToolServer()
    sdk = server.mcp.streamable_http_app(**options)

    async def app(scope, receive, send):
        if scope["type"] != "http":
            return await sdk(scope, receive, send)
        request = Request(scope, receive)
        unread = [{"type": "http.request", "body": await request.body()}]
        message = json.loads(await request.body() or "{}")
        method = message.get("method", request.method)
        server.requests.append((method, dict(request.headers)))
        if method in server.instead:
            return await _Played(server.instead[method])(scope, receive, send)

        async def again():
            return unread.pop() if unread else await receive()

        if server.loses(message):
            await sdk(scope, again, asyncio.Queue().put)
            return await Response(status_code=504)(scope, receive, send)
        return await sdk(scope, again, send)

    async with serve(app, port=port) as url:
        server.url = f"{url}/mcp"
        try:
            yield server
        finally:
            server.release.set()


def get_process() -> dict[str, Any]:
    return {"id": os.getpid(), "environment": dict(os.environ)}


def crash() -> str:
    os._exit(3)


async def hang() -> str:
    time.sleep(3600)  # noqa: ASYNC251 (the whole process stops answering, and ignores the end of its input)


if __name__ == "__main__":
    program = ToolServer().mcp
    for each in (get_process, crash, hang):
        program.add_tool(each)
    program.run()
