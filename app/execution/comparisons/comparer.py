"""Takes a comparison through its past runs, one at a time. Any worker can go on from where another stopped."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

import structlog
from pymongo.errors import PyMongoError

from app.agents.directory import Directory
from app.definitions.tasks.models import Task
from app.definitions.tasks.store import TaskStore
from app.execution.comparisons.drafts import Drafts
from app.execution.comparisons.results import JournaledRun, result_of
from app.execution.dispatcher import Dispatcher
from app.execution.leases import Leases
from app.execution.safeguards.budgets import Budgets
from app.kit.clock import now
from app.kit.concurrency.background import Background
from app.kit.errors import OverCapacity, Unavailable
from app.runs.comparisons.models import Comparison
from app.runs.comparisons.store import ComparisonStore
from app.runs.models import Reason, Run
from app.runs.storage.store import RunStore
from workflows.messages import Activity, Dispatch

log = structlog.get_logger()

IDLE_SECONDS = 1  # between looks at a rerun that cannot go on yet
# Every later rerun would end the same way.
_BLOCKING = (Reason.ACCESS_REVOKED, Reason.AGENT_UNAVAILABLE)


class _Stopped(Exception):
    """Its text says why the remaining runs cannot be tried."""


@dataclass(frozen=True)
class Comparer:
    store: ComparisonStore
    tasks: TaskStore
    runs: RunStore
    drafts: Drafts
    budgets: Budgets
    directory: Directory
    leases: Leases  # on reruns
    dispatcher_for: Callable[[Task, JournaledRun], Dispatcher]
    background: Background
    _under_way: dict[str, asyncio.Task[None]] = field(default_factory=dict)

    def take(self, comparison_id: str) -> asyncio.Task[None]:
        """Like a dispatch, it belongs to the process and outlives its activity."""
        if comparison_id not in self._under_way:
            with structlog.contextvars.bound_contextvars(comparison_id=comparison_id):
                self._under_way[comparison_id] = self.background.start(self._take(comparison_id))
            self._under_way[comparison_id].add_done_callback(lambda _: self._under_way.pop(comparison_id))
        return self._under_way[comparison_id]

    async def drain(self) -> None:
        """Stops at once, since another worker loses only the call that was under way."""
        self.leases.stop_waiting()
        self.leases.end_all()
        if self._under_way:
            await asyncio.wait(self._under_way.values(), timeout=10)

    async def _take(self, comparison_id: str) -> None:
        if not (comparison := await self.store.find(comparison_id)):
            return
        try:
            for run_id in await self.store.remaining(comparison):
                await self._compare(comparison, run_id)
        except (PyMongoError, OverCapacity, Unavailable):  # temporary, so Temporal retries the activity
            raise
        except _Stopped as stop:
            await self.store.end(comparison, "stopped", str(stop))
        except Exception as error:  # it would come at every retry
            log.error("comparison_crashed", exc_info=error)
            reason = f"The worker met an unexpected {type(error).__name__}; see its log."
            await self.store.end(comparison, "stopped", reason)
        else:
            await self.store.end(comparison, "finished")

    async def _compare(self, comparison: Comparison, run_id: str) -> None:
        await self._require_going_on(comparison)
        if not (past := await self.runs.find(run_id)):
            raise _Stopped(f"The run {run_id} has been deleted, and so have any older ones.")
        reruns, rerun_id = self.store.reruns, comparison.rerun_id(run_id)
        if not await reruns.existing([rerun_id]):
            await reruns.insert([await self.drafts.rerun(comparison, past)])
        before = JournaledRun(past, await self.runs.journal.calls(past))
        rerun = await self._finish(comparison, rerun_id, self.dispatcher_for(comparison.task, before))
        after = JournaledRun(rerun, await reruns.journal.calls(rerun))
        await self.store.add_result(comparison, result_of(comparison, before, after, self.directory))
        if rerun.reason in _BLOCKING:
            raise _Stopped(rerun.error)

    async def _finish(self, comparison: Comparison, rerun_id: str, dispatcher: Dispatcher) -> Run:
        """Does for one rerun what a task's workflow does for its queue."""
        while True:
            rerun = await self.store.reruns.find(rerun_id)
            await self._require_going_on(comparison)
            assert rerun
            if rerun.state.finished:
                return rerun
            if not rerun.attempts and (overrun := await self.budgets.overrun(comparison.task)):
                raise _Stopped(f"A budget has run out: {overrun.what}.")
            due = (rerun.scheduling.not_before or now()) <= now()
            if not (due and await dispatcher.take(Dispatch(rerun.task_id, rerun_id, Activity.COMPARE))):
                await asyncio.sleep(IDLE_SECONDS)

    async def _require_going_on(self, comparison: Comparison) -> None:
        if self.leases.leaving:
            raise Unavailable("The worker is stopping.")
        if not await self.store.running(_id=comparison.id):
            raise _Stopped("It has been ended.")
        # For a team's task it acts as whoever asked, and so does not depend on the owner.
        saved = None if comparison.task.team else await self.tasks.find(comparison.task_id)
        if saved and saved.workspace != comparison.task.workspace:
            raise _Stopped("The task has been handed over, and the comparison acted as its last owner.")
