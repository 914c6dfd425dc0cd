"""The long-lived workflow of one task: the only consumer of its line."""

import asyncio
import re
from collections.abc import Container
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.exceptions import ActivityError

from workflows.messages import Activity, Command, CommandRequest, Dispatch, QueueSnapshot, TaskState, TaskStatus
from workflows.policies import HEARTBEAT_TIMEOUT, UNTIL_DONE, brief_step

# A short history takes little of a worker's memory, and is quick to replay when the task moves to another worker.
COMFORTABLE_HISTORY = 200


def task_workflow_id(task_id: str) -> str:
    return f"task-{task_id}"


def as_markdown(text: str) -> str:
    """The Web UI renders summaries and details, and a task's name must stay text there."""
    return re.sub(r"([^\w\s]|_)", lambda mark: f"\\{mark[1]}" if mark[1].isascii() else mark[1], " ".join(text.split()))


@workflow.defn(name="Task")
class TaskWorkflow:
    """Holds no queue of its own: whenever anything may have changed, it reads the line from MongoDB again."""

    @workflow.init
    def __init__(self, state: TaskState) -> None:
        self._task_id = state.task_id
        self._orders = list(state.orders)
        self._line = QueueSnapshot()
        self._turns: dict[str, asyncio.Task[None]] = {}
        self._brought: QueueSnapshot | None = None
        self._changes = 0
        self._resting = False
        self._outdated = True

    @workflow.run
    async def run(self, state: TaskState) -> None:
        while not self._should_continue_as_new():
            brought, self._brought = self._brought, None
            if self._outdated or brought is None:
                self._outdated = False
                await self._obey()
                await self._read_line()
            else:
                self._follow(brought, ())
            if self._line.deleted:
                return
            workflow.set_current_details(self._details())
            self._resting = True
            with suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: self._outdated or self._brought is not None,
                    timeout=self._line.wait_seconds,
                    timeout_summary="Until a run is due",
                )
            self._resting = False
        workflow.continue_as_new(TaskState(self._task_id, self._orders))

    @workflow.signal(description="Read the line again.")
    def wake(self) -> None:
        self._changes += 1
        self._outdated = True

    @workflow.update(description="A run has joined the line.")
    def announce(self, run_id: str) -> bool:
        """Returns whether the task was idle. Then this run is all that has changed, and need not wait for a read."""
        idle = self._resting and self._line.idle and not (self._outdated or self._brought or self._turns)
        if idle:
            self._start(run_id, check_order=True)
            workflow.set_current_details(self._details())
        else:
            self.wake()
        return idle

    @workflow.signal(name=Command.RUN_NOW.value, description="Queue a manual run.")
    def run_now(self) -> None:
        self._order(Command.RUN_NOW)

    @workflow.signal(name=Command.PAUSE.value, description="Hold deliveries and skip scheduled fires.")
    def pause(self) -> None:
        self._order(Command.PAUSE)

    @workflow.signal(name=Command.RESUME.value, description="End a pause.")
    def resume(self) -> None:
        self._order(Command.RESUME)

    @workflow.query(description="The task's state, its queue and its current runs.")
    def status(self) -> TaskStatus:
        line = self._line
        queued = max(line.length - len(self._turns), 0)
        return TaskStatus(self._task_id, line.name, line.trigger, line.enabled, line.paused, queued, list(self._turns))

    def _order(self, command: Command) -> None:
        self._orders.append(CommandRequest(self._task_id, command, str(workflow.uuid4())))
        self.wake()

    async def _obey(self) -> None:
        while self._orders:
            await brief_step(Activity.OBEY, self._orders[0])
            self._orders.pop(0)

    async def _read_line(self) -> None:
        # A turn that ends during the read may still be listed as due, and must not be started again.
        under_way = set(self._turns)
        self._follow(await brief_step(Activity.READ_LINE, self._task_id, QueueSnapshot), under_way)

    def _follow(self, line: QueueSnapshot, under_way: Container[str]) -> None:
        self._line = line
        for run_id in line.due:
            if run_id not in under_way and len(self._turns) < line.width:
                self._start(run_id)

    def _start(self, run_id: str, *, check_order: bool = False) -> None:
        self._turns[run_id] = asyncio.create_task(
            self._take_turn(Dispatch(self._task_id, run_id, check_order), self._changes)
        )

    async def _take_turn(self, turn: Dispatch, changes: int) -> None:
        line = None
        # Retrying is safe: the activity consults the run's lease before it calls anything.
        with suppress(ActivityError):  # an operator failed it; the line says what is left to do
            line = await workflow.execute_activity(
                Activity.TAKE_TURN.value,
                turn,
                result_type=QueueSnapshot,
                summary=turn.run_id,
                start_to_close_timeout=timedelta(days=31),
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                retry_policy=UNTIL_DONE,
            )
        del self._turns[turn.run_id]
        # The activity brings the line as it left it, which saves a read. That may be older than the last signal, so
        # after one it will only do if it starts another turn, which will bring a newer one.
        if line and line.width == 1 and not self._turns and (line.due or changes == self._changes):
            self._brought = line
        else:
            self.wake()

    def _should_continue_as_new(self) -> bool:
        """Turns under way survive it: their attempts hold leases, which the next activities wait for."""
        info = workflow.info()
        length = info.get_current_history_length()
        return info.is_continue_as_new_suggested() or length > COMFORTABLE_HISTORY * (5 if self._turns else 1)

    def _details(self) -> str:
        status = self.status()
        state = "disabled" if not status.enabled else "paused" if status.paused else "enabled"
        return (
            f"**{as_markdown(status.name)}** ({state})\n\n"
            f"- Trigger: {as_markdown(status.trigger)}\n"
            f"- Queued: {status.queued}\n"
            f"- Current run: {', '.join(status.current_runs) or 'none'}"
        )
