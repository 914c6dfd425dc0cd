"""A run's turn: whatever the first run in a line needs next. Usually that is one attempt."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import structlog
from pymongo.errors import DuplicateKeyError

from app.approvals import rules as approvals
from app.clock import now
from app.concurrency.background import Background
from app.dispatch.aftermath import Aftermath
from app.dispatch.attempts import Attempts
from app.dispatch.leases import Leases
from app.dispatch.preparation import Preparation
from app.dispatch.slots import Slots
from app.observability.metrics import Metrics
from app.rollout import Rollout
from app.runs import lifecycle
from app.runs.debounce import settle_burst
from app.runs.lanes import free_seat
from app.runs.models import Run, Slot
from app.runs.store import RunStore
from app.safeguards.budgets import Budgets
from app.storage.mongo import through_outages
from app.tasks.documents import UnreadableTask
from app.tasks.models import Task
from app.tasks.store import TaskStore
from workflows.messages import Turn

log = structlog.get_logger()


@dataclass(frozen=True)
class Turns:
    """Taking a turn that is not due, or that another worker is taking, is harmless."""

    tasks: TaskStore
    runs: RunStore
    slots: Slots
    leases: Leases
    preparation: Preparation
    attempts: Attempts
    aftermath: Aftermath
    rollout: Rollout
    budgets: Budgets
    chat_thread: Callable[[Task], str | None]
    metrics: Metrics
    background: Background
    _under_way: dict[str, asyncio.Task[None]] = field(default_factory=dict)
    _draining: asyncio.Event = field(default_factory=asyncio.Event)

    def take(self, turn: Turn) -> asyncio.Task[None]:
        """The turn belongs to the process, not to the activity, so it goes on when Temporal gives the activity up."""
        task_id, run_id = turn.task_id, turn.run_id
        if run_id not in self._under_way:
            with structlog.contextvars.bound_contextvars(task_id=task_id, run_id=run_id):
                self._under_way[run_id] = self.background.start(self._take(turn))
            self._under_way[run_id].add_done_callback(lambda _: self._under_way.pop(run_id))
        return self._under_way[run_id]

    async def drain(self, seconds: float) -> None:
        """Starts nothing more, and gives the attempts under way this long before it stops them."""
        self._draining.set()
        self.slots.close()
        if self._under_way:
            await asyncio.wait(self._under_way.values(), timeout=seconds)
        self.leases.end_all()
        if self._under_way:
            await asyncio.wait(self._under_way.values(), timeout=10)

    async def _take(self, turn: Turn) -> None:
        if not (ready := await self._ready_to_start(turn)):
            return
        async with self.slots.reserve(ready[0]) as grant:
            if grant and grant.waited:
                ready = await self._ready_to_start(turn)
            if grant and ready:
                await self._attempt(*ready, grant.slot)

    async def _ready_to_start(self, turn: Turn) -> tuple[Run, Task] | None:
        """Deals with a run that needs something other than an attempt."""
        # An earlier run's signal may be late or lost, so a presumed turn stands only if the run really is the first.
        reading = self.runs.first_in_line(turn.task_id) if turn.presumed else self.runs.find(turn.run_id)
        run, task = await asyncio.gather(reading, self.tasks.find(turn.task_id))
        # In a copy of a live database, even a run that seems abandoned is someone else's to stop or to publish.
        if not (run and task and run.run_id == turn.run_id and run.in_line) or self.rollout.shadow:
            return None
        if run.lease:
            await self._outlast(run, task)
        elif run.unsettled:
            await self.aftermath.settle(run, task)
        elif run.workspace != task.workspace:  # admitted just as the task was handed over
            await self.runs.reassign(task)
        elif ended := (not run.cancelled_by and approvals.expire(run, now())) or lifecycle.withdraw(run, task, now()):
            await self._record(run, ended, task)
        elif run.is_due(now()) and await self._may_go(run, task):
            return await self._prepared(run, task)
        return None

    async def _prepared(self, run: Run, task: Task) -> tuple[Run, Task] | None:
        if run.burst:
            await settle_burst(self.runs, run, run.burst)
            return None
        prepared = await self.preparation.prepare(run, task)
        stored = prepared is run or await self._record(run, prepared, task)
        if run.awaited or prepared.awaited:  # what follows the beginning or the end of a wait is another turn
            return None
        if stored and prepared.is_due(now()):
            return prepared, task
        return None

    async def _may_go(self, run: Run, task: Task) -> bool:
        if not self.rollout.dispatches(task.workspace) or task.holds(begun=bool(run.attempts)):
            return False
        # Temporal may be repeating the turn in which the run failed, and it has since joined the back of the line.
        if run.resumed_by and await self.runs.first_in_line(run.task_id, run.lane) != run:
            return False
        return await self.budgets.permit(run, task)

    async def _attempt(self, run: Run, task: Task, slot: Slot) -> None:
        lease = self.leases.draw_up(slot)
        # The workflow starts no more turns than the task's width, but loses count of them when it continues as new.
        if task.concurrency or run.lane != task.id:
            lease.seat = free_seat(task, await self.runs.seats_taken(task.id))
            if lease.seat is None:
                return
        begun = lifecycle.begin(run, lease, now()).changed(
            owner_id=task.owner_id or self.attempts.system_email, conversation_id=self.chat_thread(task)
        )
        try:
            if not await through_outages(lambda: self.runs.save(run, begun)):
                return
        except DuplicateKeyError:  # another worker was quicker to the slot, and the workflow will ask again
            return
        with self.leases.hold(lease) as tenure:
            ended = await self.attempts.make(begun, task, tenure)
            task = await self._as_it_is_now(task)
            await self._record(begun, ended, task)
        # A cancellation may have come in the last moment, and the run is about to sleep.
        if (
            ended.not_before
            and (stored := await self.runs.find(run.run_id))
            and stored.cancelled_by
            and stored.not_before
        ):
            await self._record(stored, lifecycle.cancel(stored, stored.cancelled_by, now()), task)

    async def _as_it_is_now(self, task: Task) -> Task:
        """A call can be long, and what follows it must heed a hand-over or an edit that was made meanwhile."""
        with suppress(UnreadableTask):
            return await through_outages(lambda: self.tasks.recent(task.id)) or task
        return task

    async def _outlast(self, run: Run, task: Task) -> None:
        lapsed = run.lease and await self.leases.lapses(run.run_id, run.lease, self._draining)
        if lapsed and (current := await self.runs.find(run.run_id)) and current.version == run.version:
            await self._record(current, await self.attempts.give_up(current, task), task)

    async def _record(self, before: Run, after: Run, task: Task) -> bool:
        after = self.aftermath.expect(after, task)
        if saved := await through_outages(lambda: self.runs.save(before, after)):
            log.info("run_changed", run_id=after.run_id, state=after.state, reason=after.reason)
            if after.state.finished:
                self.metrics.runs_finished.labels(after.state).inc()
            if after.unsettled:
                await self.aftermath.settle(after, task)
        return saved
