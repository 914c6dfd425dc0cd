"""The activities."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from time import monotonic
from typing import TypeVar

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

T = TypeVar("T")
log = structlog.get_logger()

HEARTBEAT_SECONDS = HEARTBEAT_TIMEOUT.total_seconds() / 2  # seldom, since each is a write in Temporal
GO_ON_SECONDS = 1.0  # for which a dispatch's activity may begin further runs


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

        An activity costs more than a quick run does, so in a backlog a young one goes on to its task's next run.
        """
        dispatch = activity.payload_converter().from_payload(arguments[0].payload, Dispatch)
        began, outcomes, action = monotonic(), dict[str, str](), None
        while True:
            done = await self._take(dispatch)
            outcomes[dispatch.run_id] = done.outcome if done else "unchanged"
            several = [f"run {run_id}: {each}" for run_id, each in outcomes.items()] if len(outcomes) > 1 else []
            if done and done.failed:
                raise _failure(dispatch, done, several)
            action = done.action if done else action
            # Only a call that has just succeeded shows that the agent is quick.
            ended = dispatch.run_id if done and done.answered and _may_go_on(began) else None
            queue = await self.queues.read(dispatch.task_id, after_dispatch=True, ended=ended)
            if not (ended and _may_go_on(began) and (following := next_in_backlog(queue))):
                return DispatchResult(action, next(iter(outcomes.values())), queue, several)
            dispatch = following

    async def _take(self, dispatch: Dispatch) -> ActionResult | None:
        with suppress(UnreadableTask):  # its queue then has nothing due
            return await _heartbeat_until_done(self.dispatcher.take(dispatch), dispatch.summary)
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
        work = asyncio.create_task(self.reconciler.reconcile())
        try:
            await _heartbeat_until_done(work)
        finally:
            work.cancel()

    @activity.defn(name=Activity.COMPARE.value)
    async def compare(self, comparison_id: str) -> None:
        await _heartbeat_until_done(self.comparer.take(comparison_id))


def _may_go_on(began: float) -> bool:
    return monotonic() - began < GO_ON_SECONDS and not activity.is_worker_shutdown()


def _failure(dispatch: Dispatch, done: ActionResult, runs: list[str]) -> AttemptFailed:
    run = done.after if done.after.state.finished else done.before  # a requeued run is at its next attempt
    actual = replace(dispatch, step=run.step + 1, attempt=run.attempt_number)
    return AttemptFailed(f"{done.action}, {actual.summary}: {done.outcome}", done.after.reason, runs)


async def _heartbeat_until_done(work: asyncio.Task[T], *details: str) -> T:
    """Cancelling the activity does not cancel the work."""
    while not (await asyncio.wait([work], timeout=HEARTBEAT_SECONDS))[0]:
        activity.heartbeat(*details)
    return work.result()
