"""Making everything outside a task's document agree with it. Any process may do so, at any time and repeatedly."""

import asyncio
from dataclasses import dataclass

from app.chat.threads import ChatThreads
from app.concurrency.background import Background
from app.live.store import OutputStore
from app.notifications.outbox import Outbox
from app.orchestration.task_schedules import TaskSchedules
from app.orchestration.task_workflows import TaskWorkflows
from app.rollout import Rollout
from app.runs.store import RunStore
from app.schedules.firing import Firer
from app.schedules.policy import SchedulePolicy
from app.tasks.documents import UnreadableTask
from app.tasks.models import Task
from app.tasks.preflight import Preflight
from app.tasks.store import TaskStore
from app.triggers.log import DeliveryLog
from app.triggers.rates import Rates

PATIENCE_SECONDS = 1.0


@dataclass(frozen=True)
class TaskSync:
    tasks: TaskStore
    runs: RunStore
    output: OutputStore
    policy: SchedulePolicy
    workflows: TaskWorkflows
    schedules: TaskSchedules
    firer: Firer
    preflight: Preflight
    chat: ChatThreads
    deliveries: DeliveryLog
    rates: Rates
    rollout: Rollout
    outbox: Outbox
    background: Background

    async def after_edit(self, task_id: str) -> None:
        """For a request: normally done before the reply, and otherwise left to go on or to the reconciler."""
        await asyncio.wait([self.background.start(self.sync(task_id))], timeout=PATIENCE_SECONDS)

    async def delete(self, task_id: str) -> None:
        await self.tasks.delete(task_id)
        await self._purge(task_id)
        await asyncio.wait([self.background.start(self._withdraw(task_id))], timeout=PATIENCE_SECONDS)

    async def sync(self, task_id: str) -> None:
        """Goes round again if the task changed meanwhile, since we may just have overwritten a newer Schedule."""
        try:
            while task := await self.tasks.find(task_id):
                if task.revision == 0:  # CAIPE wrote it, and storing it once fixes its weekdays and its phase
                    task = await self.tasks.amend(task_id, lambda _: {})
                if not self.rollout.shadow:  # here, because the mark that a pause leaves outlasts a crash
                    await self.outbox.note_pause(task)
                await asyncio.gather(self._schedule(task), self.workflows.wake(task_id, task.name), self._check(task))
                if await self.tasks.mark_synced(task_id, task.revision):
                    return
        except UnreadableTask:
            await self.schedules.remove(task_id)
            await self.tasks.mark_synced(task_id, 0)
            raise
        await self._purge(task_id)
        await self._withdraw(task_id)

    async def _schedule(self, task: Task) -> None:
        if timetable := self.policy.in_force(task):
            paused = await self.schedules.put(task.id, timetable)
            # What came due before the Schedule was there to fire it. Reaching Temporal may have taken a long time.
            if not paused and (current := await self.tasks.find(task.id)) and not current.schedule_paused:
                await self.firer.fire_due(current)
        else:
            await self.schedules.remove(task.id)

    def owes_check(self, task: Task) -> bool:
        return task.last_ack is None and not self.rollout.shadow

    async def _check(self, task: Task) -> None:
        if self.owes_check(task):
            ack = await self.preflight.check(task)
            if await self.tasks.acknowledge(task, ack):
                await self.chat.introduce(task, ack)

    async def _purge(self, task_id: str) -> None:
        """With its run goes a worker's lease, and the worker then stops the agent."""
        await self.runs.delete_for(task_id)
        await self.deliveries.delete_for(task_id)
        await self.rates.delete_for(task_id)
        await self.output.delete_for(task_id)
        await self.chat.delete(task_id)

    async def _withdraw(self, task_id: str) -> None:
        await asyncio.gather(self.schedules.remove(task_id), self.workflows.dismiss(task_id))
