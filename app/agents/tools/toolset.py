"""One agent's tools. Every call passes through here, so none can go beyond the grants."""

import asyncio
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from app.agents.interface import BeforeSend, CallError, Ending, Owner, do_nothing
from app.agents.tools.grants import Grant, Grants, matches, unmatched
from app.agents.tools.interface import Tool, ToolResult
from app.agents.tools.servers import ToolServers
from app.agents.tools.survey import Survey


@dataclass(frozen=True)
class Toolset:
    """False if it grants nothing. Only the methods that are awaited do any I/O."""

    servers: ToolServers
    grants: Mapping[str, Grants]  # by server
    filters: tuple[Collection[str], ...] = ()  # a tool must match a pattern of each
    read_only: bool = False

    def __bool__(self) -> bool:
        return bool(self._servers_in_use())

    @property
    def sends_owner_token(self) -> bool:
        return any(self.servers.entries[server].owner_token for server in self._servers_in_use())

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

    async def list(self, owner: Owner, *, fresh_token: bool = False) -> dict[str, Tool]:
        """In a stable order, which a host's prompt cache needs. Raises `CallError`, never with `UNKNOWN`."""
        servers = self._servers_in_use()
        asked = (self.servers.by_name[server].list_tools(owner, fresh_token=fresh_token) for server in servers)
        return {
            f"{server}.{name}": Tool(f"{server}.{name}", listed[name].description, listed[name].schema, grant)
            for server, listed in zip(servers, await asyncio.gather(*asked), strict=True)
            for name in sorted(listed)
            if (grant := self.grant_of(f"{server}.{name}"))
        }

    async def check(self, owner: Owner, tool: Tool, arguments: object) -> str | None:
        """Why the arguments do not fit the tool's schema, in words for the model. Raises `CallError`."""
        return await self.servers.checker.misfit(owner, tool, arguments)

    async def call(
        self,
        owner: Owner,
        tool: Tool,
        arguments: Mapping[str, Any],
        *,
        key: str | None = None,
        before_send: BeforeSend = do_nothing,
    ) -> ToolResult:
        """Sends the call at most once. Raises `CallError`, with `UNKNOWN` unless it provably did not start.

        `key` is for servers that deduplicate. `before_send` is awaited last of all, and what it raises passes through.
        """
        if not self.grant_of(tool.name):
            raise CallError(Ending.FAILED, f"The agent is not granted the tool '{tool.name}'.")
        return await self.servers.by_name[tool.name.partition(".")[0]].call(owner, tool, arguments, key, before_send)

    async def survey(self, owner: Owner, seconds: float) -> Survey:
        """Raises a `CallError` that names every server which fails."""
        survey, failure = await self.partial_survey(owner, seconds)
        if failure:
            raise failure
        return survey

    async def partial_survey(self, owner: Owner, seconds: float) -> tuple[Survey, CallError | None]:
        """Of the servers that answer, with an error that names the others.

        A server that is slow to start goes on starting, so a later survey finds it ready.
        """
        found = await asyncio.gather(*(self._survey(server, owner, seconds) for server in self._servers_in_use()))
        survey = Survey.merged([each for each in found if isinstance(each, Survey)])
        if failures := [each for each in found if isinstance(each, CallError)]:
            worst = min(failures, key=lambda each: each.probe.usable is None)
            return survey, CallError(worst.outcome.ending, " ".join(map(str, failures)))
        return survey, None

    async def _survey(self, server: str, owner: Owner, seconds: float) -> Survey | CallError:
        grants = self.grants[server]
        try:
            async with asyncio.timeout(seconds):
                tools = await replace(self, grants={server: grants}).list(owner)
                listed = await self.servers.by_name[server].list_tools(owner)
                flaws = [flaw for tool in tools.values() if (flaw := await self.servers.checker.flaw(owner, tool))]
        except TimeoutError:
            return CallError(Ending.UNAVAILABLE, f"The tools of {server} were not listed in {seconds:g} s.")
        except CallError as failure:
            return failure
        patterns = (pattern for grant in Grant for pattern in grants.patterns(grant))
        idle = [f"{server}.{pattern}" for pattern in unmatched(patterns, listed)]
        writers = (f"{server}.{name}" for name, tool in listed.items() if tool.writes and name not in grants.read)
        return Survey([*tools.values()], idle, flaws, [name for name in writers if self.grant_of(name) is Grant.READ])

    def _servers_in_use(self) -> tuple[str, ...]:
        """A server that has been narrowed away is not asked, so its trouble cannot stop the run."""
        return tuple(
            server
            for server, grants in self.grants.items()
            if (grants.read or not self.read_only)
            and all(matches(server, (each.partition(".")[0] for each in patterns)) for patterns in self.filters)
        )
