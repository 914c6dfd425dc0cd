"""One agent's tools. Every call passes through here, so none can go beyond the grants."""

import asyncio
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from app.agents.interface import BeforeSend, CallError, Ending, Owner, do_nothing
from app.agents.tools.grants import Grant, Grants, matches
from app.agents.tools.interface import Tool, ToolResult, ToolServer


@dataclass(frozen=True)
class Toolset:
    """False if it grants nothing. Only `list`, `check` and `call` do any I/O."""

    grants: Mapping[str, Grants] = field(default_factory=dict)  # by server
    servers: Mapping[str, ToolServer] = field(default_factory=dict)
    filters: tuple[Collection[str], ...] = ()  # a tool must match a pattern of each
    read_only: bool = False

    def __bool__(self) -> bool:
        return bool(self._servers_in_use())

    def narrowed(self, patterns: Collection[str] | None = None, *, read_only: bool = False) -> Self:
        """None leaves every tool, and an empty list leaves none."""
        filters = self.filters if patterns is None else (*self.filters, patterns)
        return replace(self, filters=filters, read_only=self.read_only or read_only)

    def grant_of(self, tool: str) -> Grant | None:
        server, _, name = tool.partition(".")
        if server not in self.grants or not all(matches(tool, patterns) for patterns in self.filters):
            return None
        grant = self.grants[server].of(name)
        return grant if grant is Grant.READ or not self.read_only else None

    @property
    def acts_as(self) -> frozenset[str]:
        """The accounts, in lower case, under which these tools' writes appear."""
        writable = (name for name in self._servers_in_use() if self.grants[name].write or self.grants[name].ask)
        return frozenset() if self.read_only else frozenset().union(*(self.servers[name].acts_as for name in writable))

    async def list(self, owner: Owner) -> dict[str, Tool]:
        """In a stable order, which a host's prompt cache needs. Raises `CallError`, never with `UNKNOWN`."""
        servers = self._servers_in_use()
        listings = await asyncio.gather(*(self.servers[server].list_tools(owner) for server in servers))
        listed = {
            f"{server}.{name}": each[name] for server, each in zip(servers, listings, strict=True) for name in each
        }
        return {
            name: Tool(name, listed[name].description, listed[name].schema, grant)
            for name in sorted(listed)
            if (grant := self.grant_of(name))
        }

    async def check(self, owner: Owner, tool: Tool, arguments: object) -> str | None:
        """Why the arguments do not fit the tool's schema, in words for the model. Raises `CallError`."""
        return None if isinstance(arguments, dict) else "The arguments must be a JSON object."

    async def call(
        self,
        owner: Owner,
        tool: Tool,
        arguments: Mapping[str, Any],
        *,
        key: str | None = None,
        before_send: BeforeSend = do_nothing,
    ) -> ToolResult:
        """Makes the call once. Raises `CallError`, with `UNKNOWN` unless the server provably did not start it.

        `key` is for servers that deduplicate. `before_send` is awaited last of all, and what it raises passes through.
        """
        if not self.grant_of(tool.name):
            raise CallError(Ending.FAILED, f"The agent is not granted the tool '{tool.name}'.")
        server, _, name = tool.name.partition(".")
        return await self.servers[server].call(owner, name, arguments, key, before_send)

    def _servers_in_use(self) -> tuple[str, ...]:
        """A server that has been narrowed away is not asked, so its trouble cannot stop the run."""
        return tuple(
            server
            for server, grants in self.grants.items()
            if (grants.read or not self.read_only)
            and all(matches(server, (each.partition(".")[0] for each in patterns)) for patterns in self.filters)
        )
