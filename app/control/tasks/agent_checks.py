"""Keeping a task's `last_ack` true: its agents are checked after a save, and again for as long as that fails."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from app.definitions.tasks.filters import TaskFilter
from app.definitions.tasks.models import Ack, Task
from app.definitions.tasks.preflight import Preflight
from app.definitions.tasks.store import TaskStore
from app.kit.clock import now
from app.kit.concurrency.background import for_each
from app.kit.rollout import Rollout
from app.outputs.chat.threads import ChatThreads
from app.runs.models import Run, State

PASSES_PER_RECHECK = 6  # of the reconciler
# A task that was disabled for revoked access keeps the ack that says so.
IN_DOUBT = TaskFilter(enabled=True, ack_statuses=("failed", "warn"))


@dataclass(frozen=True)
class AgentChecks:
    tasks: TaskStore
    preflight: Preflight
    chat: ChatThreads
    rollout: Rollout
    recheck_every: timedelta

    def is_owed(self, task: Task) -> bool:
        return task.last_ack is None and not self.rollout.shadow

    async def check_if_owed(self, task: Task) -> None:
        if self.is_owed(task):
            await self._check(task)

    async def recheck(self) -> None:
        """Any worker may; what another has just checked is left alone."""
        before = now() - self.recheck_every / 2
        in_doubt = {task.id: task async for task in self.tasks.search(IN_DOUBT) if _checked_before(task, before)}
        await for_each(in_doubt, lambda task_id: self._check(in_doubt[task_id]))

    def follows(self, run: Run, task: Task) -> bool:
        doubted = task.enabled and task.last_ack is not None and task.last_ack.ack_status != "ok"
        whole_task = run.origin.trigger != "fallback" and not run.conversation.parent_run_id
        return doubted and whole_task and run.state is State.SUCCESS

    async def apply(self, run: Run, task: Task) -> None:
        """A run that succeeded is better evidence than a check that failed."""
        await self._note(task, Ack(ack_status="ok", ack_detail="The last run succeeded."))

    async def _check(self, task: Task) -> None:
        await self._note(task, await self.preflight.check(task))

    async def _note(self, task: Task, ack: Ack) -> None:
        news = task.last_ack is None or task.last_ack.ack_status != ack.ack_status
        if await self.tasks.acknowledge(task, ack) and news:
            await self.chat.introduce(task, ack)


def _checked_before(task: Task, moment: datetime) -> bool:
    try:
        return task.last_ack is None or datetime.fromisoformat(task.last_ack.ack_at) < moment
    except (ValueError, TypeError):  # CAIPE's, with no time or no zone
        return True
