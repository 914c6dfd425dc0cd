"""What follows from a run's end. The run stays in its queue until that is done, so a crash skips none of it.

A hook that fails must not block the queue. It is noted on the run, and the reconciler tries it again.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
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
from app.runs.machine import commands, lifecycle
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


class Finalizer:
    def __init__(
        self,
        tasks: TaskStore,
        runs: RunStore,
        metrics: Metrics,
        on_end: Mapping[str, Hook],
        on_approval_request: Mapping[str, Hook],
    ) -> None:
        """The hooks go by the names that `failed_hooks` shows."""
        self._tasks = tasks
        self._runs = runs
        self._on_end = on_end
        self._on_approval_request = on_approval_request
        final_states = [state for state in State if state.finished]
        self._finished = metrics.counter("runs_finished", "Runs that a worker ended.", state=final_states)

    async def record(self, before: Run, after: Run, task: Task) -> Run | None:
        """Stores the change and does what follows from it. None if someone else changed the run first."""
        if self._hooks(after, task):
            after = lifecycle.begin_finalizing(after)
        if not await through_outages(lambda: self._runs.save(before, after)):
            return None
        log.info("run_changed", run_id=after.run_id, state=after.state, reason=after.reason)
        if after.state.finished:
            self._finished.labels(after.state).inc()
        return (await self.finalize(after, task) or after) if after.finalization.finalizing else after

    async def record_call(self, before: Run, after: Run | None, task: Task) -> Run | None:
        """`record`, for the end of a call, unless that is left to another worker."""
        if after is None:
            return None
        with suppress(UnreadableTask):  # a call can be long, and what follows must heed an edit or a hand-over
            current = await through_outages(lambda: self._tasks.recent(before.task_id))
            task = current or task
        recorded = await self.record(before, after, task)
        stored = await self._runs.find(after.run_id) if after.scheduling.not_before else None
        if stored and (caught_up := commands.catch_up(stored, before.workspace, now())) is not stored:
            return await self.record(stored, caught_up, task)
        return recorded

    async def finalize(self, run: Run, task: Task) -> Run | None:
        finalized = lifecycle.end_finalizing(run, await self._apply(self._hooks(run, task).items(), run, task), now())
        return finalized if await through_outages(lambda: self._runs.save(run, finalized)) else None

    async def retry_failed_hooks(self) -> None:
        await for_each(await self._runs.with_hooks_due(RETRIES_PER_PASS), self._retry)

    async def _retry(self, run_id: str) -> None:
        stored = await self._runs.get(run_id)
        names, due_at = stored.finalization.failed_hooks, _next_try(stored, now())
        run = lifecycle.note_hooks(stored, names, due_at)
        await self._runs.save(stored, run)  # first, in case its task cannot be read
        task = await self._tasks.get(run.task_id)
        failed = await self._apply([each for each in self._hooks(run, task).items() if each[0] in names], run, task)
        await self._runs.save(run, lifecycle.note_hooks(run, failed, due_at if failed else None))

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
        possible = self._on_approval_request if asking else self._on_end if run.state.finished else {}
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
