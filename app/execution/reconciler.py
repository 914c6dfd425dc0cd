"""Makes Temporal match MongoDB after whatever went wrong. It runs on a Temporal Schedule of its own."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta

from temporalio.client import (
    Client,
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
from app.definitions.tasks.documents import UnreadableTask
from app.definitions.tasks.store import TaskStore
from app.execution.queues import Queues
from app.execution.resync import Resync
from app.kit.clock import now
from app.kit.concurrency.background import for_each
from app.kit.storage.housekeeping import Housekeeping, Job
from app.kit.temporal import RPC_TIMEOUT, unless_missing
from app.runs.signals.task_workflows import TaskWorkflows
from workflows.scheduled import ReconcileWorkflow

DELETION_GRACE = timedelta(seconds=3)  # for replicas that had not heard, and for writes that were under way


@dataclass(frozen=True)
class Reconciler:
    temporal: Client
    task_queue: str
    interval: timedelta
    housekeeping: Housekeeping
    tasks: TaskStore
    queues: Queues
    workflows: TaskWorkflows
    sync: TaskSync
    resync: Resync
    maintenance: Sequence[Callable[[], Awaitable[None]]]  # done in every pass, so by one worker at a time

    async def reconcile(self) -> None:
        """Follows up the marks that writes leave, which is cheap. Now and then it resyncs everything."""
        await self.housekeeping.mark_done(Job.RECONCILE)
        await self._repeat_signals()
        await for_each(await self.tasks.unsynced(), self.sync.sync)
        await for_each(await self.tasks.deleted_before(now() - DELETION_GRACE), self._finish_deletion)
        await for_each(self.maintenance, lambda job: job())
        await self.resync.run_if_due()

    async def keep_scheduled(self) -> None:
        """Every worker calls this now and then, so the reconciler comes back even if Temporal lost its database."""
        name = f"reconciler.{self.task_queue}"
        spec = ScheduleSpec(intervals=[ScheduleIntervalSpec(self.interval)])

        def retimed(current: ScheduleUpdateInput) -> ScheduleUpdate | None:
            schedule = current.description.schedule
            if [each.every for each in schedule.spec.intervals] == [self.interval]:
                return None
            return ScheduleUpdate(replace(schedule, spec=spec))

        with unless_missing():
            await self.temporal.get_schedule_handle(name).update(retimed, rpc_timeout=RPC_TIMEOUT)
            return
        await self.housekeeping.make_due(Job.RESYNC)
        action = ScheduleActionStartWorkflow(ReconcileWorkflow.run, id=name, task_queue=self.task_queue)
        schedule = Schedule(action, spec, SchedulePolicy(catchup_window=timedelta(seconds=10)))
        with suppress(ScheduleAlreadyRunningError):
            await self.temporal.create_schedule(name, schedule, trigger_immediately=True, rpc_timeout=RPC_TIMEOUT)

    async def _repeat_signals(self) -> None:
        """Once for each due run, since most are only waiting for a permit or for a pause to end."""
        due = await self.queues.undispatched()
        before = await self.housekeeping.signalled()
        failed = await for_each({due[key] for key in due.keys() - before}, self.workflows.refresh)
        if (signalled := {key for key, task_id in due.items() if task_id not in failed}) != before:
            await self.housekeeping.set_signalled(signalled)

    async def _finish_deletion(self, task_id: str) -> None:
        with suppress(UnreadableTask):
            if not await self.sync.sync(task_id):
                return
        await self.tasks.forget_deletion(task_id)
