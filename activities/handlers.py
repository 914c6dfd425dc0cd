"""The activities."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from time import monotonic

import structlog
from temporalio import activity
from temporalio.common import RawValue

from activities.redaction import AttemptFailed
from app.control.commands import Commands
from app.control.temporal.replacement import Replacer
from app.definitions.tasks.documents import UnreadableTask
from app.execution.actions import ActionResult
from app.execution.comparisons.comparer import Comparer
from app.execution.dispatcher import Dispatcher
from app.execution.queues import Queues, next_in_backlog
from app.execution.reconciler import Reconciler
from app.kit.errors import Refusal
from workflows.messages import Activity, CommandRequest, Dispatch, DispatchResult, Firing, QueueSnapshot, TaskState
from workflows.policies import HEARTBEAT_TIMEOUT

log = structlog.get_logger()

HEARTBEAT_SECONDS = HEARTBEAT_TIMEOUT.total_seconds() / 2  # seldom, since each is a write in Temporal
GO_ON_CALL_SECONDS = 1.0  # an activity begins no further run once its calls have taken this long in all
GO_ON_SECONDS = 10.0  # or once it is this old, so that the history keeps up


@dataclass(frozen=True)
class Activities:
    queues: Queues
    dispatcher: Dispatcher
    commands: Commands
    replacer: Replacer
    reconciler: Reconciler
    comparer: Comparer

    @activity.defn(dynamic=True)
    async def dispatch(self, arguments: Sequence[RawValue]) -> DispatchResult:
        """It takes any name, so that the workflow can name it for the run's next action.

        An activity costs more than a quick run does, so in a backlog it goes on to its task's next run.
        """
        dispatch = activity.payload_converter().from_payload(arguments[0].payload, Dispatch)
        began, in_calls, outcomes, action = monotonic(), 0.0, dict[str, str](), None
        with _heartbeating(lambda: [dispatch.summary]):
            while True:
                done = await self._take(dispatch)
                outcomes[dispatch.run_id] = done.outcome if done else "unchanged"
                several = [f"run {run_id}: {each}" for run_id, each in outcomes.items()] if len(outcomes) > 1 else []
                if done and done.failed:
                    raise _failure(dispatch, done, several)
                action = done.action if done else action
                ended = None
                if done and done.answered:  # only a call that has just succeeded shows that the agent is quick
                    in_calls += done.after.attempts[-1].running_seconds
                    ended = dispatch.run_id if _may_go_on(began, in_calls) else None
                queue = await self.queues.read(dispatch.task_id, after_dispatch=True, ended=ended)
                if not (ended and _may_go_on(began, in_calls) and (following := next_in_backlog(queue))):
                    return DispatchResult(action, next(iter(outcomes.values())), queue, several)
                dispatch = following

    async def _take(self, dispatch: Dispatch) -> ActionResult | None:
        with suppress(UnreadableTask):  # its queue then has nothing due
            return await asyncio.shield(self.dispatcher.take(dispatch))
        return None

    @activity.defn(name=Activity.READ_QUEUE.value)
    async def read_queue(self, task_id: str) -> QueueSnapshot:
        return await self.queues.read(task_id)

    @activity.defn(name=Activity.APPLY_COMMAND.value)
    async def apply_command(self, request: CommandRequest) -> None:
        try:
            await self.commands.apply(request)
        except Refusal as refusal:  # trying again would hold up the queue
            log.warning("command_refused", task_id=request.task_id, command=request.command, status=refusal.status)

    @activity.defn(name=Activity.INHERIT_COMMANDS.value)
    async def inherit_commands(self, state: TaskState) -> list[CommandRequest]:
        return await self.replacer.inherited_commands(state.task_id, state.replaces)

    @activity.defn(name=Activity.FIRE.value)
    async def fire(self, firing: Firing) -> None:
        try:
            await self.commands.fire(firing)
        except Refusal as refusal:
            log.warning("fire_refused", task_id=firing.task_id, status=refusal.status)

    @activity.defn(name=Activity.RECONCILE.value)
    async def reconcile(self) -> None:
        with _heartbeating():
            await self.reconciler.reconcile()

    @activity.defn(name=Activity.COMPARE.value)
    async def compare(self, comparison_id: str) -> None:
        with _heartbeating():
            await asyncio.shield(self.comparer.take(comparison_id))


def _may_go_on(began: float, in_calls: float) -> bool:
    """Time spent waiting for a slot or for MongoDB counts for less: more activities would only add to that load."""
    quick = in_calls < GO_ON_CALL_SECONDS and monotonic() - began < GO_ON_SECONDS
    return quick and not activity.is_worker_shutdown()


def _failure(dispatch: Dispatch, done: ActionResult, runs: list[str]) -> AttemptFailed:
    run = done.after if done.after.state.finished else done.before  # a requeued run is at its next attempt
    actual = replace(dispatch, step=run.step + 1, attempt=run.attempt_number)
    return AttemptFailed(f"{done.action}, {actual.summary}: {done.outcome}", done.after.reason, runs)


@contextmanager
def _heartbeating(details: Callable[[], Sequence[str]] = list) -> Iterator[None]:
    async def beat() -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            activity.heartbeat(*details())

    beating = asyncio.create_task(beat())
    try:
        yield
    finally:
        beating.cancel()
