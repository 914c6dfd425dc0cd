"""The tool servers in AGENTS_FILE, and the processes and sessions that they need."""

from collections.abc import Callable, Mapping

from app.agents.endpoint import AgentEndpoint
from app.agents.entries import ToolServerEntry
from app.agents.tools.arguments import ArgumentChecker
from app.agents.tools.interface import ToolServer
from app.expressions.sandbox import Sandbox
from app.kit.concurrency.background import Background

ALWAYS_PASSED = ("PATH", "HOME")  # without these, npx and uvx find neither their interpreter nor their cache
SHORTEST_SECRET = 8
CHECK_CPU_SECONDS = 2.0

Endpoints = Callable[[str, ToolServerEntry], AgentEndpoint]


class ToolServers:
    """Nothing is started or connected until it is first used."""

    def __init__(
        self, entries: Mapping[str, ToolServerEntry], endpoint: Endpoints, environment: Mapping[str, str]
    ) -> None:
        self.entries = entries
        self._background = Background()
        self._sandbox = Sandbox(CHECK_CPU_SECONDS)  # its own, so that a slow schema here holds up no trigger
        self.checker = ArgumentChecker(self._sandbox)
        self.by_name = {name: self._server(name, entry, endpoint, environment) for name, entry in entries.items()}

    async def aclose(self) -> None:
        await self._background.aclose()
        await self._sandbox.aclose()

    def _server(
        self, name: str, entry: ToolServerEntry, endpoint: Endpoints, environment: Mapping[str, str]
    ) -> ToolServer:
        # The SDK takes a second and 30 MB to import.
        from app.agents.tools.server import McpServer
        from app.agents.tools.stdio import Program

        passed = {each: environment[each] for each in (*ALWAYS_PASSED, *entry.env) if each in environment}
        secrets = [passed[each] for each in entry.env if len(passed.get(each, "")) >= SHORTEST_SECRET]
        address = endpoint(name, entry) if entry.url else Program(title_of(name), entry.command, passed, secrets)
        return McpServer(address, entry.timeout_seconds, entry.max_result_bytes, self._background)


def title_of(server: str) -> str:
    return f"Tool server '{server}'"
