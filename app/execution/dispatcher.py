"""A dispatch: doing what the first run of a partition needs next. Usually that is one call to its agent."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

import structlog
from pymongo.errors import DuplicateKeyError, PyMongoError

from app.definitions.tasks.models import Task
from app.definitions.tasks.store import TaskStore
from app.execution.actions import ActionResult, Actions
from app.execution.attempts import Attempts
from app.execution.fan_out import FanOut
from app.execution.finalization.finalizer import Finalizer
from app.execution.holds import Holds
from app.execution.leases import Leases
from app.execution.limits.fair_share import free_permit
from app.execution.limits.slots import LeaseClash, Reservation, Slots
from app.execution.loading import Loaded, Loader
from app.kit.clock import now
from app.kit.concurrency.background import Background
from app.kit.errors import Refusal
from app.kit.storage.mongo import through_outages
from app.runs.machine import calls, lifecycle
from app.runs.machine.next_action import Action, next_action
from app.runs.models import Run, Slot
from app.runs.storage.store import RunStore
from workflows.messages import Dispatch

log = structlog.get_logger()

# After one of these, the same dispatch goes on to the run's next action.
PREPARATIONS = (
    Action.HAND_OVER,
    Action.LOAD_PLAYBOOK,
    Action.LOAD_PREVIOUS,
    Action.EVALUATE_WHEN,
    Action.LIST_ITEMS,
    Action.BEGIN_WAIT,
)


@dataclass(frozen=True)
class Dispatcher:
    """Dispatching a run that is not due, or that another worker is dispatching, is harmless."""

    tasks: TaskStore
    runs: RunStore
    holds: Holds
    slots: Slots
    leases: Leases
    actions: Actions
    attempts: Attempts
    fan_out: FanOut
    finalizer: Finalizer
    chat_thread: Callable[[Task], str | None]
    background: Background
    _under_way: dict[str, asyncio.Task[ActionResult | None]] = field(default_factory=dict)

    def take(self, dispatch: Dispatch) -> asyncio.Task[ActionResult | None]:
        """It belongs to the process, so it goes on when Temporal gives the activity up. None if it changed nothing."""
        run_id = dispatch.run_id
        if run_id not in self._under_way:
            with structlog.contextvars.bound_contextvars(task_id=dispatch.task_id, run_id=run_id):
                self._under_way[run_id] = self.background.start(self._take(dispatch))
            self._under_way[run_id].add_done_callback(lambda _: self._under_way.pop(run_id))
        return self._under_way[run_id]

    async def drain(self, seconds: float) -> None:
        """Starts nothing more, and gives the calls under way this long before it stops them."""
        self.leases.stop_waiting()
        self.slots.close()
        if self._under_way:
            await asyncio.wait(self._under_way.values(), timeout=seconds)
        self.leases.end_all()
        if self._under_way:
            await asyncio.wait(self._under_way.values(), timeout=10)

    async def _take(self, dispatch: Dispatch) -> ActionResult | None:
        try:
            return await self._advance(dispatch)
        except (PyMongoError, Refusal):  # temporary, so Temporal retries the activity
            raise
        except Exception as error:
            log.error("dispatch_crashed", exc_info=error)
            return await self._abort(dispatch, error)

    async def _advance(self, dispatch: Dispatch) -> ActionResult | None:
        if not (loaded := await self._load(dispatch)):
            return None
        (run, task), done = loaded, None
        while action := await self._permitted_action(run, task):
            if action is Action.CALL_AGENT:
                after = await self._call_in_slot(dispatch, run, task)
                return ActionResult(action, run, after) if after else None
            done = await self.actions.perform(action, run, task)
            if not (done and action in PREPARATIONS):
                break
            run = done.after
        return done

    @cached_property
    def _loader(self) -> Loader:
        return Loader(self.tasks, self.runs, self._under_way)

    async def _load(self, dispatch: Dispatch) -> Loaded:
        # Shadow mode touches no run: its database may be a copy of one whose runs the live service is still running.
        return None if self.holds.rollout.shadow else await self._loader.load(dispatch)

    async def _permitted_action(self, run: Run, task: Task) -> Action | None:
        action = next_action(run, task, now())
        return None if action and action.can_be_held and not await self.holds.let_through(run, task) else action

    async def _still_to_call(self, dispatch: Dispatch) -> Loaded:
        loaded = await self._load(dispatch)
        return loaded if loaded and await self._permitted_action(*loaded) is Action.CALL_AGENT else None

    async def _call_in_slot(self, dispatch: Dispatch, run: Run, task: Task) -> Run | None:
        still_to_call = partial(self._still_to_call, dispatch)

        async def call(grant: Reservation) -> Run | None:
            ready = await still_to_call() if grant.waited else (run, task)
            return await self._call(*ready, grant.slot) if ready else None

        return await self.slots.use(run, call, still_to_call)

    async def _call(self, run: Run, task: Task, slot: Slot) -> Run | None:
        lease, ready = self.leases.issue(slot), run
        # The workflow keeps to the task's limit, but loses count of its dispatches when it continues as new.
        if task.concurrency or run.scheduling.partition != task.id:
            if not (permit := free_permit(task, await self.runs.leases.permits_taken(task.id))):
                return None
            lease = lease.model_copy(update={"permit": permit})
        parent_id = None if run.attempts else run.conversation.parent_run_id
        if parent_id and (parent := await self.runs.find(parent_id)):
            ready = calls.join(run, parent)
        begun = self.attempts.begin(ready, task, lease, self.chat_thread(task))
        try:
            if not await through_outages(lambda: self.runs.save(run, begun)):
                return None
        except DuplicateKeyError as error:
            raise LeaseClash from error
        with self.leases.hold(run.run_id, lease) as held:
            if begun.fans_out:
                return await self.fan_out.work(begun, task, held)
            return await self.finalizer.record_call(begun, await self.attempts.make(begun, task, held), task)

    async def _abort(self, dispatch: Dispatch, error: Exception) -> ActionResult | None:
        """The same fault would come at every dispatch, and the run would block its queue for ever."""
        run, task = await self.runs.get(dispatch.run_id), await self.tasks.get(dispatch.task_id)
        if run.state.finished or (run.scheduling.lease and not self.leases.is_ours(run.scheduling.lease)):
            return None
        aborted = lifecycle.abort(run, f"The worker met an unexpected {type(error).__name__}; see its log.", now())
        after = await self.finalizer.record(run, aborted, task)
        return ActionResult(Action.WITHDRAW, run, after) if after else None
