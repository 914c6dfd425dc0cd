"""What follows from a run's end. The run keeps its place in line until it is done, so a crash skips none of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import structlog

from app.observability.metrics import Metrics
from app.runs.models import Reason, Run, State
from app.runs.store import RunStore
from app.storage.mongo import OUTAGE, Document, through_outages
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
    metrics: Metrics
    consequences: Sequence[Consequence]
    of_asking: Sequence[Consequence]  # what follows when a run begins to wait for approval

    async def record(self, before: Run, after: Run, task: Task) -> bool:
        """Stores the change and does what follows from it. False if someone else changed the run first."""
        after = self._expecting(after, task)
        if saved := await through_outages(lambda: self.runs.save(before, after)):
            log.info("run_changed", run_id=after.run_id, state=after.state, reason=after.reason)
            if after.state.finished:
                self.metrics.runs_finished.labels(after.state).inc()
            if after.unsettled:
                await self.settle(after, task)
        return saved

    def _expecting(self, run: Run, task: Task) -> Run:
        pending = any(each.follows(run, task) for each in self._possible(run))
        # After a crash, a run that waits for approval must get its next turn at once, and not at the expiry.
        return run.changed(unsettled=True, not_before=None) if pending else run

    async def settle(self, run: Run, task: Task) -> None:
        for consequence in self._possible(run):
            try:
                if consequence.follows(run, task):
                    await consequence.apply(run, task)
            except OUTAGE:
                raise
            except Exception as error:  # it would fail again, and must not block the task's line for ever
                log.error("consequence_failed", consequence=type(consequence).__name__, exc_info=error)
        expiry = run.approvals[-1].expires_at if run.state is State.WAITING_APPROVAL else None
        await self.runs.save(run, run.changed(unsettled=False, not_before=expiry))

    def _possible(self, run: Run) -> Sequence[Consequence]:
        if run.state is State.WAITING_APPROVAL:
            return self.of_asking
        return self.consequences if run.state.finished else ()


@dataclass(frozen=True)
class DisableOnRevocation:
    tasks: TaskStore

    def follows(self, run: Run, task: Task) -> bool:
        return run.reason is Reason.ACCESS_REVOKED

    async def apply(self, run: Run, task: Task) -> None:
        def disabled(current: Task) -> Document:
            # The refusal says nothing of an agent or an owner that the task has been given since.
            other_agent = not run.playbook and current.dynamic_agent_id != run.default_agent
            if other_agent or current.workspace != run.workspace:
                return {}
            return {"enabled": False, "last_ack": Ack(ack_status="failed", ack_detail=run.error or "")}

        await self.tasks.amend(task.id, disabled)
        log.warning("access_revoked")
