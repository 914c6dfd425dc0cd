"""A run's turn: whatever the first run in a line needs next. Usually that is one attempt."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import structlog
from pymongo.errors import DuplicateKeyError, PyMongoError

from app.definitions.tasks.models import Task
from app.definitions.tasks.store import TaskStore
from app.execution.attempts import Attempts
from app.execution.finalization.finalizer import Finalizer
from app.execution.leases import Leases
from app.execution.limits.slots import Slots
from app.execution.triage import Triage
from app.kit.clock import now
from app.kit.concurrency.background import Background
from app.kit.errors import Refusal
from app.kit.storage.mongo import through_outages
from app.runs.machine import lifecycle
from app.runs.models import Reason, Run, Slot, State
from app.runs.partitions import free_permit
from app.runs.storage.store import RunStore
from workflows.messages import Dispatch

log = structlog.get_logger()


@dataclass(frozen=True)
class Dispatcher:
    """Taking a turn that is not due, or that another worker is taking, is harmless."""

    tasks: TaskStore
    runs: RunStore
    slots: Slots
    leases: Leases
    triage: Triage
    attempts: Attempts
    finalizer: Finalizer
    chat_thread: Callable[[Task], str | None]
    background: Background
    _under_way: dict[str, asyncio.Task[None]] = field(default_factory=dict)

    def take(self, turn: Dispatch) -> asyncio.Task[None]:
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

    async def _take(self, turn: Dispatch) -> None:
        try:
            await self._advance(turn)
        except (PyMongoError, Refusal):  # these pass, and Temporal tries again
            raise
        except Exception as error:
            log.error("turn_crashed", exc_info=error)
            await self._fail(turn, error)

    async def _advance(self, turn: Dispatch) -> None:
        if not (ready := await self.triage.ready_to_start(turn)):
            return
        async with self.slots.reserve(ready[0], partial(self.triage.ready_to_start, turn)) as grant:
            if grant and grant.waited:
                ready = await self.triage.ready_to_start(turn)
            if grant and ready:
                await self._attempt(*ready, grant.slot)

    async def _attempt(self, run: Run, task: Task, slot: Slot) -> None:
        lease = self.leases.draw_up(slot)
        # The workflow starts no more turns than the task's width, but loses count of them when it continues as new.
        if task.concurrency or run.scheduling.partition != task.id:
            lease.permit = free_permit(task, await self.runs.leases.permits_taken(task.id))
            if lease.permit is None:
                return
        begun = lifecycle.begin(run, lease, now()).changed(
            owner_id=task.owner_id or self.attempts.calls.system_email, conversation_id=self.chat_thread(task)
        )
        try:
            if not await through_outages(lambda: self.runs.save(run, begun)):
                return
        except DuplicateKeyError:  # another worker was quicker to the slot, and the workflow will ask again
            return
        with self.leases.hold(run.run_id, lease) as held:
            await self.finalizer.record_call(begun, await self.attempts.make(begun, task, held), task)

    async def _fail(self, turn: Dispatch, error: Exception) -> None:
        """The same fault would come at every turn, and the run would block its line for ever."""
        run, task = await self.runs.get(turn.run_id), await self.tasks.get(turn.task_id)
        if run.state.finished or (run.scheduling.lease and not self.leases.is_ours(run.scheduling.lease)):
            return
        text = f"The worker met an unexpected {type(error).__name__}; see its log."
        state, reason = (
            (State.NEEDS_REVIEW, Reason.OUTCOME_UNKNOWN) if run.scheduling.lease else (State.FAILED, Reason.CANNOT_RUN)
        )
        await self.finalizer.record(run, lifecycle.finish(run, state, reason, text, now()), task)
