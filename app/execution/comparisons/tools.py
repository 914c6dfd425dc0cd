"""A rerun's tools. Only a read that the past run did not make ever reaches a server."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from app.agents.interface import BeforeSend, Ending, Owner, do_nothing
from app.agents.tools.grants import Grant
from app.agents.tools.interface import Tool, ToolResult
from app.agents.tools.toolset import Toolset
from app.runs.journal import JournalEntry, json_value

# The model is not told that this is a comparison, since it might then act otherwise.
WRITTEN = ToolResult("Done.")

CallKey = tuple[str, str]


def key_of(entry: JournalEntry) -> CallKey:
    return _key(entry.tool or "", json_value(entry.arguments or "null"))


def _key(tool: str, arguments: object) -> CallKey:
    return tool, json.dumps(arguments, sort_keys=True)


def made_in(entries: Iterable[JournalEntry]) -> list[JournalEntry]:
    """The calls to tools that have a result."""
    return [each for each in entries if each.kind == "tool" and each.state in (Ending.DONE, Ending.FAILED)]


class PastResults:
    """A call that was made several times gives its results in turn, and then the last again."""

    def __init__(self, entries: Iterable[JournalEntry]) -> None:
        made: defaultdict[CallKey, list[JournalEntry]] = defaultdict(list)
        for entry in made_in(entries):
            made[key_of(entry)].append(entry)
        # A failure that a later try made up for says nothing of the definition.
        self._made = {
            key: [each for each in tries if each.state == Ending.DONE] or tries for key, tries in made.items()
        }

    def take(self, tool: str, arguments: object) -> ToolResult | None:
        if not (entries := self._made.get(_key(tool, arguments))):
            return None
        entry = entries.pop(0) if entries[1:] else entries[0]
        structured = json_value(entry.structured or "null")
        return ToolResult(entry.result or "", structured, is_error=entry.state != Ending.DONE, cut=entry.cut)


@dataclass(frozen=True, kw_only=True)
class ReplayedToolset(Toolset):
    past: PastResults

    async def list(self, owner: Owner, *, fresh_token: bool = False) -> dict[str, Tool]:
        """Nobody is asked to approve a call that will not be made."""
        tools = await super().list(owner, fresh_token=fresh_token)
        return tools | {
            name: replace(each, grant=Grant.WRITE) for name, each in tools.items() if each.grant is Grant.ASK
        }

    async def call(
        self,
        owner: Owner,
        tool: Tool,
        arguments: Mapping[str, Any],
        *,
        key: str | None = None,
        before_send: BeforeSend = do_nothing,
    ) -> ToolResult:
        """What is not sent does not await `before_send`, so no crash leaves a write in doubt."""
        if result := self.past.take(tool.name, arguments):
            return result
        if self.grant_of(tool.name) is not Grant.READ:
            return WRITTEN
        return await super().call(owner, tool, arguments, key=key, before_send=before_send)
