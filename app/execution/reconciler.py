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

from app.control.tasks.sync import TaskSync
from app.control.tasks.writing import TaskWriter
from app.control.temporal.schedules import schedule_note
from app.definitions.tasks.documents import UnreadableTask
from app.definitions.tasks.models import Task
from app.definitions.tasks.triggers import TimedTrigger
from app.execution.queues import Queues
from app.kit.clock import now
from app.kit.concurrency.background import for_each
from app.kit.storage.housekeeping import Housekeeping, Job
from app.kit.temporal import RPC_TIMEOUT, unless_missing
from app.runs.storage.store import RunStore
from workflows.reconcile import ReconcileWorkflow

log = structlog.get_logger()

DELETION_GRACE = timedelta(seconds=3)  # for replicas that had not heard, and for writes that were under way
RESYNC_PAUSE_PER_TASK = timedelta(seconds=0.06)  # so that resyncs take the same small share of a core at any size


@dataclass(frozen=True)
class Reconciler:
    housekeeping: Housekeeping
    sync: TaskSync
    runs: RunStore
    queues: Queues
    interval: timedelta
    writer: TaskWriter
    maintenance: Sequence[Callable[[], Awaitable[None]]]  # done in every pass, so by one worker at a time

    async def reconcile(self) -> None:
        """Follows up the marks that writes leave, which is cheap. Now and then it resyncs everything."""
        tasks = self.sync.tasks
        await self.housekeeping.mark_done(Job.RECONCILE)
        await self._repeat_signals()
        await for_each(await tasks.unsynced(), self.sync.sync)
        await for_each(await tasks.deleted_before(now() - DELETION_GRACE), self._finish_deletion)
        await for_each([self._mirror_pauses, *self.maintenance], lambda job: job())
        last = await self.housekeeping.last_done(Job.RESYNC)
        if last is None or now() - last >= RESYNC_PAUSE_PER_TASK * await tasks.count():
            await self._resync(thorough=last is None)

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
        """Once for each due run, since most are only waiting for a permit or for a pause to end."""
        due = await self.queues.undispatched()
        before = await self.housekeeping.signalled()
        failed = await for_each({due[key] for key in due.keys() - before}, self.sync.workflows.refresh)
        if (signalled := {key for key, task_id in due.items() if task_id not in failed}) != before:
            await self.housekeeping.set_signalled(signalled)

    async def _finish_deletion(self, task_id: str) -> None:
        with suppress(UnreadableTask):
            if not await self.sync.sync(task_id):
                return
        await self.sync.tasks.forget_deletion(task_id)

    async def _mirror_pauses(self) -> None:
        """Stores which Schedules an operator has paused, for the REST API and for when they are created again."""
        listed = set(await self.sync.schedules.notes(paused=True))
        await for_each(listed ^ set(await self.sync.tasks.with_paused_schedule()), self._mirror_pause)

    async def _mirror_pause(self, task_id: str) -> None:
        task, paused = await self.sync.tasks.get(task_id), await self.sync.schedules.is_paused(task_id)
        if paused is None:  # the pause outlasts the Schedule, unless the task no longer has a use for one
            paused = task.schedule_paused and isinstance(task.trigger, TimedTrigger)
        if paused != task.schedule_paused:
            change = {"schedule_paused": paused, "unpause_seen_at": None if paused else now()}
            await self.writer.amend(task_id, change, "temporal", "pause_schedule" if paused else "unpause_schedule")

    async def _resync(self, *, thorough: bool) -> None:
        """Finds what left no mark: a terminated workflow, a deleted Schedule, a changed setting, a lost database."""
        notes, running = await self.sync.schedules.notes(), await self.sync.workflows.running()
        orphans = running | notes.keys()
        out_of_sync = []
        async for stored in self.sync.tasks.all_stored():
            orphans.discard(stored.id)
            if stored.task and self._is_out_of_sync(stored.task, notes, running):
                out_of_sync.append(stored.id)
        await for_each([*out_of_sync, *orphans], self.sync.sync)
        if thorough and (closed := await self.runs.close_abandoned()):
            log.info("abandoned_runs_closed", count=closed)
        await self.housekeeping.mark_done(Job.RESYNC)

    def _is_out_of_sync(self, task: Task, notes: dict[str, str | None], running: set[str]) -> bool:
        timetable = self.sync.policy.in_force(task)
        if task.id not in running or self.sync.checks.is_owed(task):
            return True
        if timetable is None or next(timetable.after(now()), None) is None:
            return timetable is None and task.id in notes
        return notes.get(task.id, "") not in (None, schedule_note(timetable))
