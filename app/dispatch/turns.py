"""A run's turn: whatever the first run in a line needs next. Usually that is one attempt."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import structlog
from pymongo.errors import DuplicateKeyError

from app.clock import now
from app.concurrency.background import Background
from app.dispatch.aftermath import Aftermath
from app.dispatch.attempts import Attempts
from app.dispatch.leases import Leases
from app.dispatch.slots import Slots
from app.dispatch.triage import Triage
from app.runs import lifecycle
from app.runs.lanes import free_seat
from app.runs.models import Run, Slot
from app.runs.store import RunStore
from app.storage.mongo import through_outages
from app.tasks.documents import UnreadableTask
from app.tasks.models import Task
from app.tasks.store import TaskStore
from workflows.messages import Turn


@dataclass(frozen=True)
class Turns:
    """Taking a turn that is not due, or that another worker is taking, is harmless."""

    tasks: TaskStore
    runs: RunStore
    slots: Slots
    leases: Leases
    triage: Triage
    attempts: Attempts
    aftermath: Aftermath
    chat_thread: Callable[[Task], str | None]
    background: Background
    _under_way: dict[str, asyncio.Task[None]] = field(default_factory=dict)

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
        self.leases.stop_waiting()
        self.slots.close()
        if self._under_way:
            await asyncio.wait(self._under_way.values(), timeout=seconds)
        self.leases.end_all()
        if self._under_way:
            await asyncio.wait(self._under_way.values(), timeout=10)

    async def _take(self, turn: Turn) -> None:
        if not (ready := await self.triage.ready_to_start(turn)):
            return
        async with self.slots.reserve(ready[0]) as grant:
            if grant and grant.waited:
                ready = await self.triage.ready_to_start(turn)
            if grant and ready:
                await self._attempt(*ready, grant.slot)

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
            await self.aftermath.record(begun, ended, task)
        if ended.not_before:
            await self._heed_late_cancellation(run.run_id, task)

    async def _heed_late_cancellation(self, run_id: str, task: Task) -> None:
        """One may have come in the attempt's last moment, and the run is about to sleep."""
        stored = await self.runs.find(run_id)
        if stored and stored.cancelled_by and stored.not_before:
            await self.aftermath.record(stored, lifecycle.cancel(stored, stored.cancelled_by, now()), task)

    async def _as_it_is_now(self, task: Task) -> Task:
        """A call can be long, and what follows it must heed a hand-over or an edit that was made meanwhile."""
        with suppress(UnreadableTask):
            return await through_outages(lambda: self.tasks.recent(task.id)) or task
        return task
