"""What follows from a run's end. The run keeps its place in line until it is done, so a crash skips none of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import structlog

from app.mongo import OUTAGE, Document
from app.runs.models import Reason, Run
from app.runs.store import RunStore
from app.tasks.models import Ack, Task
from app.tasks.store import TaskStore

log = structlog.get_logger()


class Consequence(Protocol):
    def follows(self, run: Run, task: Task) -> bool: ...

    async def apply(self, run: Run, task: Task) -> None:
        """Must be safe to repeat."""


@dataclass(frozen=True)
class Aftermath:
    runs: RunStore
    consequences: Sequence[Consequence]

    def expect(self, run: Run, task: Task) -> Run:
        pending = run.state.finished and any(each.follows(run, task) for each in self.consequences)
        return run.changed(unsettled=True) if pending else run

    async def settle(self, run: Run, task: Task) -> None:
        for consequence in self.consequences:
            try:
                if consequence.follows(run, task):
                    await consequence.apply(run, task)
            except OUTAGE:
                raise
            except Exception as error:  # it would fail again, and must not block the task's line for ever
                log.error("consequence_failed", consequence=type(consequence).__name__, exc_info=error)
        await self.runs.save(run, run.changed(unsettled=False))


@dataclass(frozen=True)
class DisableOnRevocation:
    tasks: TaskStore

    def follows(self, run: Run, task: Task) -> bool:
        return run.reason is Reason.ACCESS_REVOKED

    async def apply(self, run: Run, task: Task) -> None:
        def disabled(current: Task) -> Document:
            # The refusal says nothing of an agent or an owner that the task has been given since.
            other_agent = not run.playbook and current.dynamic_agent_id != run.default_agent
            if other_agent or current.owner_sub != task.owner_sub:
                return {}
            return {"enabled": False, "last_ack": Ack(ack_status="failed", ack_detail=run.error or "")}

        await self.tasks.amend(task.id, disabled)
        log.warning("access_revoked")
