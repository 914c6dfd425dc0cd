"""Comparing every task with Temporal, to find what left no mark in MongoDB.

That is a terminated workflow, a deleted Schedule, a changed setting, or the loss of Temporal's database.
"""

from dataclasses import dataclass
from datetime import timedelta

import structlog

from app.control.tasks.agent_checks import AgentChecks
from app.control.tasks.sync import TaskSync
from app.control.temporal.schedules import TaskSchedules, schedule_note
from app.definitions.tasks.models import Task
from app.definitions.tasks.schedule_policy import SchedulePolicy
from app.definitions.tasks.store import TaskStore
from app.kit.clock import now
from app.kit.concurrency.background import for_each
from app.kit.storage.housekeeping import Housekeeping, Job
from app.runs.signals.task_workflows import TaskWorkflows
from app.runs.storage.store import RunStore

log = structlog.get_logger()

RESYNC_PAUSE_PER_TASK = timedelta(seconds=0.06)  # so that resyncs take the same small share of a core at any size


@dataclass(frozen=True)
class Resync:
    housekeeping: Housekeeping
    tasks: TaskStore
    runs: RunStore
    policy: SchedulePolicy
    workflows: TaskWorkflows
    schedules: TaskSchedules
    checks: AgentChecks
    sync: TaskSync

    async def run_if_due(self) -> None:
        last = await self.housekeeping.last_done(Job.RESYNC)
        if last and now() - last < RESYNC_PAUSE_PER_TASK * await self.tasks.count():
            return
        await for_each(await self._out_of_sync(), self.sync.sync)
        if last is None and (closed := await self.runs.close_abandoned()):
            log.info("abandoned_runs_closed", count=closed)
        await self.housekeeping.mark_done(Job.RESYNC)

    async def _out_of_sync(self) -> list[str]:
        notes, running = await self.schedules.notes(), await self.workflows.running()
        deleted = running | notes.keys()
        differing = []
        async for stored in self.tasks.all_stored():
            deleted.discard(stored.id)
            if stored.task and self._differs(stored.task, notes, running):
                differing.append(stored.id)
        return [*differing, *deleted]

    def _differs(self, task: Task, notes: dict[str, str | None], running: set[str]) -> bool:
        timetable = self.policy.in_force(task)
        if task.id not in running or self.checks.is_owed(task):
            return True
        if timetable is None or next(timetable.after(now()), None) is None:
            return timetable is None and task.id in notes
        return notes.get(task.id, "") not in (None, schedule_note(timetable))
