"""Checking a call's arguments. The schema is a stranger's, so one that could be slow is applied in the sandbox."""

import json
import re
from contextlib import suppress
from typing import Any

from app.agents.interface import CallError, Ending, Owner
from app.agents.tools.interface import Tool
from app.expressions.messages import SandboxReply, SchemaRequest
from app.expressions.sandbox import Sandbox
from app.kit.bodies import parse_json
from app.kit.errors import Invalid, OverCapacity

# Without these keywords, each part of a schema is applied at most once to each part of a value.
_CAN_BE_SLOW = re.compile(r'"(\$\w*[Rr]ef|pattern\w*|unevaluated\w+|uniqueItems|multipleOf|divisibleBy)":')
MOST_QUICK_PAIRS = 1000  # of such parts
MOST_QUICK_CHARACTERS = 16_000


class ArgumentChecker:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox

    async def misfit(self, owner: Owner, tool: Tool, arguments: Any) -> str | None:
        if not isinstance(arguments, dict):
            return "The arguments must be a JSON object."
        try:
            text = json.dumps(arguments, ensure_ascii=False)
            parse_json(text.encode())  # refuses what could not be sent, such as NaN
        except (Invalid, UnicodeEncodeError, RecursionError):
            return "The arguments must be plain JSON: whole characters, finite numbers, and no deep nesting."
        if _plainly_fits(tool.schema, arguments, text):
            return None
        reply = await self._evaluate(owner, tool, text)
        if reply.fault:
            flaw = await self.flaw(owner, tool)
            raise CallError(Ending.FAILED, flaw or f"The arguments of '{tool.name}' cannot be checked. {reply.fault}")
        return reply.mismatch and f"The arguments do not fit the tool's schema: {reply.mismatch}"

    async def flaw(self, owner: Owner, tool: Tool) -> str | None:
        """Why no arguments can be checked against the tool's schema."""
        fault = (await self._evaluate(owner, tool, None)).fault
        return fault and f"The server of '{tool.name}' sends a wrong schema for it: {fault}"

    async def _evaluate(self, owner: Owner, tool: Tool, text: str | None) -> SandboxReply:
        try:
            return await self._sandbox.evaluate(owner.email, tool.name, SchemaRequest(json.dumps(tool.schema), text))
        except OverCapacity as busy:
            raise CallError(Ending.UNAVAILABLE, str(busy)) from None


def _plainly_fits(schema: dict[str, Any], arguments: dict[str, Any], text: str) -> bool:
    """Spares the usual call a round trip to the sandbox, which judges all others."""
    from app.expressions.schemas import misfit  # only a process with tools needs the library

    schema_text = json.dumps(schema)
    small = len(schema_text) + len(text) <= MOST_QUICK_CHARACTERS
    if small and _parts(schema_text) * _parts(text) <= MOST_QUICK_PAIRS and not _CAN_BE_SLOW.search(schema_text):
        with suppress(Exception):  # a wrong schema can make the library raise anything
            return misfit(schema, arguments) is None
    return False


def _parts(text: str) -> int:
    """No fewer than the values in this JSON."""
    return 1 + sum(map(text.count, ",[{"))
