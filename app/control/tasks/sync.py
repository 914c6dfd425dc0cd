"""Making everything outside a task's document agree with it. Any process may do so, at any time and repeatedly."""

import asyncio
from dataclasses import dataclass

from app.control.tasks.agent_checks import AgentChecks
from app.control.tasks.purge import Purger
from app.control.temporal.schedules import TaskSchedules
from app.definitions.tasks.documents import UnreadableTask
from app.definitions.tasks.models import Ack, Task
from app.definitions.tasks.schedule_policy import SchedulePolicy
from app.definitions.tasks.store import TaskStore
from app.kit.clock import now
from app.kit.concurrency.background import Background
from app.kit.rollout import Rollout
from app.outputs.chat import ChatThreads
from app.outputs.notifications.outbox import Outbox
from app.runs.machine import commands
from app.runs.signals.task_workflows import TaskWorkflows
from app.runs.storage.store import RunStore
from app.triggers.schedules import Firer

WAIT_SECONDS = 1.0
CHECK_WAIT_SECONDS = 12  # longer than a probe by default, and shorter than a stopping API waits for its requests


@dataclass(frozen=True)
class TaskSync:
    tasks: TaskStore
    runs: RunStore
    policy: SchedulePolicy
    workflows: TaskWorkflows
    schedules: TaskSchedules
    firer: Firer
    checks: AgentChecks
    chat: ChatThreads
    purger: Purger
    rollout: Rollout
    outbox: Outbox
    background: Background

    async def after_edit(self, task_id: str) -> None:
        """Waits briefly for the sync. One that takes longer goes on, and one that fails is left to the reconciler."""
        await asyncio.wait([self.background.start(self.sync(task_id))], timeout=WAIT_SECONDS)

    async def checked(self, task_id: str) -> Ack | None:
        """Waits for the check of the task's agents, which can take longer than `after_edit` waits."""
        if (task := await self.tasks.find(task_id)) and self.checks.is_owed(task):
            checking = self.background.start(self.checks.check_if_owed(task))
            await asyncio.wait([checking], timeout=CHECK_WAIT_SECONDS)
            if not checking.done():
                return Ack(ack_status="pending", ack_detail=f"`autonomous tasks show {task_id}` will have the result.")
            task = await self.tasks.find(task_id)
        return task.last_ack if task else None

    async def after_deletion(self, task_id: str) -> None:
        deleted_at = now()
        if await self.tasks.find(task_id):  # a new task has taken the id already
            return
        await self.tasks.revisions.delete_for(task_id, deleted_at)
        withdrawing = self.background.start(self._withdraw(task_id))
        await asyncio.gather(self.purger.purge(task_id, deleted_at), asyncio.wait([withdrawing], timeout=WAIT_SECONDS))

    async def sync(self, task_id: str) -> bool:
        """Goes round again if the task changed meanwhile, since we may just have overwritten a newer Schedule.

        False while a deleted task's runs are still being removed. An unreadable task keeps its Schedule and its
        workflow, since another release may be able to read it.
        """
        asked_at = now()
        try:
            while task := await self.tasks.find(task_id):
                if task.edits == 0:  # CAIPE wrote it, and storing it once fixes its weekdays and its phase
                    task = await self.tasks.amend(task_id, lambda _: {})
                await self._finish_edit(task)
                refreshing = self.workflows.refresh(task_id, task.name)
                await asyncio.gather(self._schedule(task), refreshing, self.checks.check_if_owed(task))
                if await self.tasks.mark_synced(task_id, task.edits):
                    return True
                asked_at = now()
        except UnreadableTask:
            await self.tasks.mark_synced(task_id, 0)
            raise
        await self.tasks.revisions.delete_for(task_id, asked_at)
        purged, _ = await asyncio.gather(self.purger.purge(task_id, asked_at), self._withdraw(task_id))
        return purged

    async def _finish_edit(self, task: Task) -> None:
        """Part of the sync, so that the reconciler finishes it after a crash."""
        await self.tasks.revisions.keep(task)  # now, since an earlier release would overwrite it without a copy
        if task.edits > 1:
            await self._hand_over(task)
        if not self.rollout.shadow:
            await self.outbox.note_pause(task)

    async def _hand_over(self, task: Task) -> None:
        run_ids, thread = await asyncio.gather(self.runs.left_with_earlier_owner(task), self.chat.has_other_owner(task))
        # If the task has changed since it was read, they may be a later owner's. The sync then goes round again.
        if (run_ids or thread) and (current := await self.tasks.find(task.id)) and current.edits == task.edits:
            handing = self.runs.apply(run_ids, lambda run: commands.hand_over(run, task, now()))
            await asyncio.gather(handing, self.chat.move_thread(task))

    async def _schedule(self, task: Task) -> None:
        if timetable := self.policy.in_force(task):
            paused = await self.schedules.put(task.id, timetable, paused=task.schedule_paused)
            # What came due before the Schedule was there to fire it. Reaching Temporal may have taken a long time.
            if not paused and (current := await self.tasks.find(task.id)) and not current.schedule_paused:
                await self.firer.fire_due(current)
        else:
            await self.schedules.remove(task.id)

    async def _withdraw(self, task_id: str) -> None:
        """The workflow ends when it finds its task gone."""
        await asyncio.gather(self.schedules.remove(task_id), self.workflows.refresh_if_running(task_id))
