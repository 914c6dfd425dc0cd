from contextlib import AsyncExitStack, aclosing

import pytest
import yaml

from app.agents.directory import build_agents
from tests.support.agent import refuses
from tests.support.tool_server import running_tool_server


@pytest.fixture
async def server():
    async with running_tool_server() as server:
        yield server


@pytest.fixture(params=["current", "earlier"])
def any_server(request, server):
    """A server of each protocol. One that predates discovery refuses it, and the SDK then serves a session."""
    if request.param == "earlier":
        server.instead["server/discover"] = refuses(400)
    return server


@pytest.fixture
async def toolset(tmp_path, http, settings_with):
    """Builds an agent's tools from an agents file with one server, `notes`."""
    async with AsyncExitStack() as stack:

        async def build(grants=None, environment=None, **server):
            tools = {"notes": grants or {"read": ["get_*"], "write": ["*_note", "crash", "hang"]}}
            agent = {"protocol": "openai", "url": "http://127.0.0.1:1", "allow": "everyone", "tools": tools}
            file = tmp_path / "agents.yaml"
            file.write_text(yaml.safe_dump({"tool_servers": {"notes": server}, "agents": {"a": agent}}))
            directory = build_agents(settings_with(AGENTS_FILE=str(file)), http, environment or {})
            return (await stack.enter_async_context(aclosing(directory))).tools_of("a")

        yield build
