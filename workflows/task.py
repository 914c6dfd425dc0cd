"""The long-lived workflow of one task: the only consumer of its queue."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ActivityError

from workflows.messages import (
    Activity,
    Command,
    CommandRequest,
    Dispatch,
    DispatchResult,
    QueueSnapshot,
    RunIds,
    Signal,
    TaskState,
    WorkflowStatus,
)
from workflows.policies import HEARTBEAT_TIMEOUT, UNTIL_DONE, run_locally

# Raise this when a saved history no longer replays. The reconciler then replaces the running workflows.
VERSION = 2
# In events. A short history takes little of a worker's memory, and is quick to replay on another worker.
HISTORY_LIMIT = 200


def task_workflow_id(task_id: str) -> str:
    return f"task-{task_id}"


def versioned_queue(task_queue: str, version: int = VERSION) -> str:
    """Each version has a task queue of its own, so no worker is given a history that it cannot replay."""
    return task_queue if version == 1 else f"{task_queue}.v{version}"


def as_markdown(text: str) -> str:
    """The Web UI renders summaries and details, and a task's name must stay text there."""
    return re.sub(r"([^\w\s]|_)", lambda mark: f"\\{mark[1]}" if mark[1].isascii() else mark[1], " ".join(text.split()))


@workflow.defn(name="Task")
class TaskWorkflow:
    """The queue is in MongoDB. This keeps a snapshot, dispatches the runs that are due, and waits for a change."""

    @workflow.init
    def __init__(self, state: TaskState) -> None:
        self._task_id = state.task_id
        self._commands = list(state.commands)
        self._dispatches: dict[str, asyncio.Task[None]] = {}
        self._queue = QueueSnapshot()
        self._changes = 1  # counts the start, and each message, timer and finished dispatch
        self._changes_seen = 0  # how many of them the snapshot includes

    @workflow.run
    async def run(self, state: TaskState) -> None:
        if state.replaces:
            self._commands[:0] = await run_locally(Activity.INHERIT_COMMANDS, state, list[CommandRequest])
        else:
            while not self._history_is_long():
                if self._outdated:
                    await self._read_queue()
                if self._queue.deleted:
                    return
                self._dispatch_due()
                workflow.set_current_details(self._details())
                await self._wait_for_change()
        workflow.continue_as_new(TaskState(self._task_id, self._commands))

    @workflow.update(name=Signal.DELIVERY.value, description="This run has joined the queue.")
    def delivery(self, admitted: RunIds) -> str:
        """An idle task dispatches the run at once, without reading the queue."""
        idle = self._queue.idle and not (self._outdated or self._dispatches)
        dispatch = Dispatch(self._task_id, admitted.run_ids[0], self._queue.first_action, check_order=True)
        self._note_change(replace(self._queue, length=1, due=[dispatch]) if idle else None)
        return "dispatched" if idle else "queued"

    @workflow.signal(dynamic=True, description="The task or its queue has changed.")
    def changed(self, name: str, arguments: Sequence[RawValue]) -> None:
        """Any `Signal`, or one from another release. Its name and run ids are for whoever reads the history."""
        self._note_change()

    @workflow.signal(name=Command.RUN_NOW.value, description="Queue a manual run.")
    def run_now(self) -> None:
        self._accept(Command.RUN_NOW)

    @workflow.signal(name=Command.PAUSE.value, description="Hold deliveries and skip scheduled fires.")
    def pause(self) -> None:
        self._accept(Command.PAUSE)

    @workflow.signal(name=Command.RESUME.value, description="End a pause.")
    def resume(self) -> None:
        self._accept(Command.RESUME)

    @workflow.query(description="The task's state, its queue and its current runs.")
    def status(self) -> WorkflowStatus:
        queue, current = self._queue, list(self._dispatches)
        queued = max(queue.length - len(current), 0)
        return WorkflowStatus(self._task_id, queue.name, queue.trigger, queue.enabled, queue.paused, queued, current)

    @property
    def _outdated(self) -> bool:
        return self._changes_seen < self._changes

    def _note_change(self, queue: QueueSnapshot | None = None) -> None:
        """`queue` is the snapshot after the change, if that is known."""
        self._changes += 1
        if queue:
            self._queue, self._changes_seen = queue, self._changes

    def _accept(self, command: Command) -> None:
        self._commands.append(CommandRequest(self._task_id, command, str(workflow.uuid4())))
        self._note_change()

    async def _read_queue(self) -> None:
        changes = self._changes
        while self._commands:
            await run_locally(Activity.APPLY_COMMAND, self._commands[0], summary=self._commands[0].command)
            self._commands.pop(0)
        self._queue = await run_locally(Activity.READ_QUEUE, self._task_id, QueueSnapshot)
        self._changes_seen = changes

    def _dispatch_due(self) -> None:
        for due in self._queue.due:
            if due.run_id not in self._dispatches and len(self._dispatches) < self._queue.limit:
                self._dispatches[due.run_id] = asyncio.create_task(self._dispatch(due))

    async def _dispatch(self, dispatch: Dispatch) -> None:
        changes, queue = self._changes_seen, None
        with suppress(ActivityError):  # MongoDB has the failure, and the queue says what comes next
            result: DispatchResult = await workflow.execute_activity(
                dispatch.action,
                dispatch,
                result_type=DispatchResult,
                summary=dispatch.summary,
                start_to_close_timeout=timedelta(days=31),
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                retry_policy=UNTIL_DONE,  # safe, since the activity checks the run's lease before it calls an agent
            )
            unchanged = self._changes == changes
            # If another run is due, a stale snapshot does no harm: that run's dispatch returns a fresh one.
            backlog = result.queue.due and result.queue.limit == 1 and not self._commands
            if unchanged or backlog:
                queue = result.queue
        del self._dispatches[dispatch.run_id]
        self._note_change(queue)

    async def _wait_for_change(self) -> None:
        seen, timer = self._changes_seen, self._queue.timer
        try:
            await workflow.wait_condition(
                lambda: self._changes > seen,
                timeout=timer.seconds if timer else None,
                timeout_summary=timer.summary if timer else None,
            )
        except TimeoutError:
            self._note_change()

    def _history_is_long(self) -> bool:
        """The limit is higher during a dispatch, so that its result lands in the same history as its start."""
        info = workflow.info()
        limit = HISTORY_LIMIT * (5 if self._dispatches else 1)
        return info.is_continue_as_new_suggested() or info.get_current_history_length() > limit

    def _details(self) -> str:
        status = self.status()
        state = "disabled" if not status.enabled else "paused" if status.paused else "enabled"
        return (
            f"**{as_markdown(status.name)}** ({state})\n\n"
            f"- Trigger: {as_markdown(status.trigger)}\n"
            f"- Queued: {status.queued}\n"
            f"- Current run: {', '.join(status.current_runs) or 'none'}"
        )
