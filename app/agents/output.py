"""The JSON that a step expects of its agent."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from app.expressions.messages import SandboxReply, SchemaRequest
from app.expressions.sandbox import Sandbox
from app.kit.errors import OverCapacity


@dataclass(frozen=True)
class ExpectedOutput:
    schema: dict[str, Any]
    sandbox: Sandbox
    owner: str
    task_id: str

    async def read(self, answer: str) -> SandboxReply:
        """An answer cannot be had again, so this waits for a busy sandbox for as long as the attempt may take."""
        while True:
            with suppress(OverCapacity):
                request = SchemaRequest(json.dumps(self.schema), answer)
                return await self.sandbox.evaluate(self.owner, self.task_id, request)

    async def mismatch(self, answer: str) -> str | None:
        """What is wrong with the answer, if another one could be right."""
        return (await self.read(answer)).mismatch

    @staticmethod
    def repair_prompt(mismatch: str) -> str:
        return f"Your answer does not fit the schema: {mismatch}\nAnswer again, with only the corrected JSON."
