"""The JSON that a step expects of its agent."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from app.agents.text import CUT_MARK
from app.expressions.messages import SandboxReply, SchemaRequest
from app.expressions.sandbox import Sandbox
from app.kit.errors import OverCapacity


class InvalidOutput(ValueError):
    pass


@dataclass(frozen=True)
class ExpectedOutput:
    schema: dict[str, Any]
    max_bytes: int
    sandbox: Sandbox
    owner: str
    task_id: str

    async def read(self, answer: str) -> str:
        """The JSON in the answer. Raises `InvalidOutput`."""
        too_large = InvalidOutput(f"The output is over {self.max_bytes // 2**10} KiB.")
        if answer.endswith(CUT_MARK):
            raise too_large
        reply = await self._evaluate(answer)
        if reply.mismatch:
            raise InvalidOutput(f"The answer does not fit output_schema: {reply.mismatch}")
        if reply.json is None:
            raise InvalidOutput(f"The answer was not checked. {reply.fault}")
        if len(reply.json.encode()) > self.max_bytes:
            raise too_large
        return reply.json

    async def mismatch(self, answer: str) -> str | None:
        """What is wrong with the answer."""
        try:
            await self.read(answer)
        except InvalidOutput as error:
            return str(error)
        return None

    @staticmethod
    def repair_prompt(mismatch: str) -> str:
        return f"{mismatch}\nAnswer again, with only the corrected JSON."

    async def _evaluate(self, answer: str) -> SandboxReply:
        """An answer cannot be had again, so this waits for a busy sandbox for as long as the attempt may take."""
        while True:
            with suppress(OverCapacity):
                request = SchemaRequest(json.dumps(self.schema), answer)
                return await self.sandbox.evaluate(self.owner, self.task_id, request)
