"""What follows from a run's end. The run keeps its place in line until it is done, so a crash skips none of it.

A hook that fails must not block the line. It is noted on the run, and the reconciler tries it again.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Protocol

import structlog

from app.definitions.tasks.documents import UnreadableTask
from app.definitions.tasks.models import Task
from app.definitions.tasks.store import TaskStore
from app.kit.clock import now
from app.kit.concurrency.background import for_each
from app.kit.metrics import Metrics
from app.kit.storage.mongo import OUTAGE, through_outages
from app.runs.machine.lifecycle import cancel
from app.runs.models import Run, State
from app.runs.storage.store import RunStore

log = structlog.get_logger()

LONGEST_BACKOFF = timedelta(minutes=15)
GIVE_UP_AFTER = timedelta(days=1)
RETRIES_PER_PASS = 100


class Hook(Protocol):
    def follows(self, run: Run, task: Task) -> bool: ...

    async def apply(self, run: Run, task: Task) -> None:
        """Must be safe to repeat."""


@dataclass(frozen=True)
class Finalizer:
    tasks: TaskStore
    runs: RunStore
    metrics: Metrics
    of_ending: Mapping[str, Hook]  # by the name that `failed_hooks` shows
    of_asking: Mapping[str, Hook]  # when a run begins to wait for approval

    async def record(self, before: Run, after: Run, task: Task) -> bool:
        """Stores the change and does what follows from it. False if someone else changed the run first."""
        if self._hooks(after, task):
            # After a crash, a run that waits for approval must get its next turn at once, and not at the expiry.
            after = after.changed(finalizing=True, not_before=None)
        if saved := await through_outages(lambda: self.runs.save(before, after)):
            log.info("run_changed", run_id=after.run_id, state=after.state, reason=after.reason)
            if after.state.finished:
                self.metrics.runs_finished.labels(after.state).inc()
            if after.finalization.finalizing:
                await self.settle(after, task)
        return saved

    async def record_call(self, before: Run, after: Run | None, task: Task) -> None:
        """`record`, for the end of a call, unless that is left to another worker."""
        if after is None:
            return
        with suppress(UnreadableTask):  # a call can be long, and what follows must heed an edit or a hand-over
            current = await through_outages(lambda: self.tasks.recent(before.task_id))
            task = current or task
        await self.record(before, after, task)
        # A cancellation may have come in the call's last moment, and the run is about to sleep.
        stored = await self.runs.find(after.run_id) if after.scheduling.not_before else None
        if stored and stored.cancelled_by and stored.scheduling.not_before:
            await self.record(stored, cancel(stored, stored.cancelled_by, now()), task)

    async def settle(self, run: Run, task: Task) -> None:
        failed = await self._apply(self._hooks(run, task).items(), run, task)
        expiry = run.approvals[-1].expires_at if run.state is State.WAITING_APPROVAL else None
        due_at = now() if failed else None
        await self.runs.save(
            run, run.changed(finalizing=False, not_before=expiry, failed_hooks=failed, hooks_due_at=due_at)
        )

    async def retry_failed_hooks(self) -> None:
        await for_each(await self.runs.with_hooks_due(RETRIES_PER_PASS), self._retry)

    async def _retry(self, run_id: str) -> None:
        run = await self.runs.get(run_id)
        due_at = _next_try(run, now())
        await self.runs.note_hooks(run, run.finalization.failed_hooks, due_at)  # first, in case its task cannot be read
        task = await self.tasks.get(run.task_id)
        owed = [(name, hook) for name, hook in self._hooks(run, task).items() if name in run.finalization.failed_hooks]
        failed = await self._apply(owed, run, task)
        await self.runs.note_hooks(run, failed, due_at if failed else None)

    async def _apply(self, hooks: Iterable[tuple[str, Hook]], run: Run, task: Task) -> list[str]:
        """Returns the names of those that failed."""
        failed = []
        for name, hook in hooks:
            try:
                if hook.follows(run, task):
                    await hook.apply(run, task)
            except OUTAGE:
                raise
            except Exception as error:
                log.error("hook_failed", hook=name, run_id=run.run_id, exc_info=error)
                failed.append(name)
        return failed

    def _hooks(self, run: Run, task: Task) -> dict[str, Hook]:
        asking = run.state is State.WAITING_APPROVAL
        possible = self.of_asking if asking else self.of_ending if run.state.finished else {}
        return {name: hook for name, hook in possible.items() if _may_follow(hook, run, task)}


def _may_follow(hook: Hook, run: Run, task: Task) -> bool:
    """A hook that cannot even tell must fail after the result is stored, and not in its place."""
    with suppress(Exception):
        return hook.follows(run, task)
    return True


def _next_try(run: Run, moment: datetime) -> datetime | None:
    """Each gap is as long as all those before it."""
    age = moment - (run.finished_at or (run.approvals[-1].requested_at if run.approvals else run.queued_at))
    return moment + min(age, LONGEST_BACKOFF) if age < GIVE_UP_AFTER else None
