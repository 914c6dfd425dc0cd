"""Makes Temporal match MongoDB after whatever went wrong. It runs on a Temporal Schedule of its own."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta

import structlog
from temporalio.client import (
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleIntervalSpec,
    SchedulePolicy,
    ScheduleSpec,
    ScheduleUpdate,
    ScheduleUpdateInput,
)

from app.control.tasks.editing import TaskEditor
from app.control.tasks.sync import TaskSync
from app.control.temporal.schedules import schedule_note
from app.definitions.tasks.documents import UnreadableTask
from app.definitions.tasks.models import Task
from app.execution.queues import Queues
from app.kit.clock import now
from app.kit.concurrency.background import for_each
from app.kit.storage.housekeeping import Housekeeping, Job
from app.kit.storage.mongo import Database
from app.kit.temporal import RPC_TIMEOUT, unless_missing
from app.runs.storage.store import RunStore
from workflows.reconcile import ReconcileWorkflow

log = structlog.get_logger()

DELETION_GRACE = timedelta(seconds=3)  # for replicas that had not heard, and for writes that were under way
SURVEY_PAUSE_PER_TASK = timedelta(seconds=0.06)  # so that surveys take the same small share of a core at any size


@dataclass(frozen=True)
class Reconciler:
    database: Database
    sync: TaskSync
    runs: RunStore
    lines: Queues
    interval: timedelta
    editor: TaskEditor
    chores: Sequence[Callable[[], Awaitable[None]]]  # done in every pass, so by one worker at a time

    @property
    def housekeeping(self) -> Housekeeping:
        return Housekeeping(self.database)

    async def reconcile(self) -> None:
        """Follows up the marks that writes leave, which is cheap. Now and then it surveys everything."""
        tasks = self.sync.tasks
        await self.housekeeping.mark_done(Job.RECONCILE)
        await self._repeat_signals()
        await for_each(await tasks.unsynced(), self.sync.sync)
        await for_each(await tasks.deleted_before(now() - DELETION_GRACE), self._finish_deletion)
        await for_each([self._mirror_pauses, *self.chores], lambda chore: chore())
        last = await self.housekeeping.last_done(Job.RESYNC)
        if last is None or now() - last >= SURVEY_PAUSE_PER_TASK * await tasks.count():
            await self._survey(thorough=last is None)

    async def resync_soon(self) -> None:
        await self.housekeeping.make_due(Job.RESYNC)

    async def keep_scheduled(self) -> None:
        """Every worker calls this now and then, so the reconciler comes back even if Temporal lost its database."""
        client, queue = self.sync.workflows.client, self.sync.workflows.task_queue
        name = f"reconciler.{queue}"
        spec = ScheduleSpec(intervals=[ScheduleIntervalSpec(self.interval)])

        def retimed(current: ScheduleUpdateInput) -> ScheduleUpdate | None:
            schedule = current.description.schedule
            if [each.every for each in schedule.spec.intervals] == [self.interval]:
                return None
            return ScheduleUpdate(replace(schedule, spec=spec))

        with unless_missing():
            await client.get_schedule_handle(name).update(retimed, rpc_timeout=RPC_TIMEOUT)
            return
        await self.resync_soon()
        action = ScheduleActionStartWorkflow(ReconcileWorkflow.run, id=name, task_queue=queue)
        schedule = Schedule(action, spec, SchedulePolicy(catchup_window=timedelta(seconds=10)))
        with suppress(ScheduleAlreadyRunningError):
            await client.create_schedule(name, schedule, trigger_immediately=True, rpc_timeout=RPC_TIMEOUT)

    async def _repeat_signals(self) -> None:
        """Once for each turn, since most are only waiting for a slot or for a pause to end."""
        turns = await self.lines.undispatched()
        before = await self.housekeeping.signalled()
        failed = await for_each({turns[turn] for turn in turns.keys() - before}, self.sync.workflows.refresh)
        if (signalled := {turn for turn, task_id in turns.items() if task_id not in failed}) != before:
            await self.housekeeping.set_signalled(signalled)

    async def _finish_deletion(self, task_id: str) -> None:
        with suppress(UnreadableTask):
            if not await self.sync.sync(task_id):
                return
        await self.sync.tasks.forget_deletion(task_id)

    async def _mirror_pauses(self) -> None:
        """Shows in the REST API which Schedules an operator has paused."""
        paused = set(await self.sync.schedules.notes(paused=True))

        async def mirror(task_id: str) -> None:
            change = {"schedule_paused": task_id in paused, "unpause_seen_at": None if task_id in paused else now()}
            action = "pause_schedule" if task_id in paused else "unpause_schedule"
            await self.editor.amend(task_id, change, "temporal", action)

        await for_each(paused ^ set(await self.sync.tasks.with_paused_schedule()), mirror)

    async def _survey(self, *, thorough: bool) -> None:
        """Finds what left no mark: a terminated workflow, a deleted Schedule, a changed setting, a lost database."""
        notes, running = await self.sync.schedules.notes(), await self.sync.workflows.running()
        strays = running | notes.keys()
        astray = []
        async for stored in self.sync.tasks.all_stored():
            strays.discard(stored.id)
            if stored.task and self._is_astray(stored.task, notes, running):
                astray.append(stored.id)
        await for_each([*astray, *strays], self.sync.sync)
        if thorough and (closed := await self.runs.close_abandoned()):
            log.info("abandoned_runs_closed", count=closed)
        await self.housekeeping.mark_done(Job.RESYNC)

    def _is_astray(self, task: Task, notes: dict[str, str | None], running: set[str]) -> bool:
        timetable = self.sync.policy.in_force(task)
        if task.id not in running or self.sync.checks.is_owed(task):
            return True
        if timetable is None or next(timetable.after(now()), None) is None:
            return timetable is None and task.id in notes
        return notes.get(task.id, "") not in (None, schedule_note(timetable))
