"""Everything that passes through Temporal: ids, states and counts, never content."""

from dataclasses import dataclass, field
from enum import StrEnum


class Activity(StrEnum):
    """All but a dispatch, which is named for its action."""

    READ_QUEUE = "read_queue"
    APPLY_COMMAND = "apply_command"
    INHERIT_COMMANDS = "inherit_commands"
    FIRE = "fire"
    RECONCILE = "reconcile"
    COMPARE = "compare"


class Signal(StrEnum):
    """Why the queue must be read again. All but `refresh` carry `RunIds`."""

    DELIVERY = "delivery"
    APPROVED = "approved"
    REJECTED = "rejected"
    EVENT_ARRIVED = "event_arrived"
    RUN_RESUMED = "run_resumed"
    RUN_CANCELLED = "run_cancelled"
    REFRESH = "refresh"


class Command(StrEnum):
    """What an operator can signal to a task's workflow."""

    RUN_NOW = "run-now"
    PAUSE = "pause"
    RESUME = "resume"


@dataclass(frozen=True)
class CommandRequest:
    task_id: str
    command: Command
    run_id: str  # chosen by the workflow, so that a repeated activity starts one run


@dataclass(frozen=True)
class TaskState:
    task_id: str
    commands: list[CommandRequest] = field(default_factory=list)  # not yet applied
    replaces: str | None = None  # Temporal's run id of a workflow that an earlier release started


@dataclass(frozen=True)
class RunIds:
    run_ids: list[str]


@dataclass(frozen=True)
class Dispatch:
    task_id: str
    run_id: str
    action: str  # what the run seems to need; the worker decides
    step: int = 1
    attempt: int = 1  # 0 if the action belongs to none
    check_order: bool = False  # the workflow has not read the queue, so this run may not be the first

    @property
    def summary(self) -> str:
        return f"step {self.step}, attempt {self.attempt}, run {self.run_id}" if self.attempt else f"run {self.run_id}"


@dataclass(frozen=True)
class Timer:
    seconds: float
    summary: str


@dataclass(frozen=True)
class QueueSnapshot:
    """A task and its queue, as far as its workflow needs to know."""

    deleted: bool = False
    name: str = ""
    trigger: str = ""
    enabled: bool = True
    paused: bool = False
    length: int = 0  # including the runs that are under way
    limit: int = 1  # how many may be under way at once
    first_action: str = ""  # of a new run
    due: list[Dispatch] = field(default_factory=list)
    timer: Timer | None = None  # until another run may become due

    @property
    def idle(self) -> bool:
        return self.length == 0 and self.limit == 1 and self.enabled and not self.paused


@dataclass(frozen=True)
class DispatchResult:
    action: str | None  # the last thing that was done, such as `call_agent`
    outcome: str
    queue: QueueSnapshot  # afterwards, which saves the workflow a read
    runs: list[str] = field(default_factory=list)  # each with its outcome, if the activity took several


@dataclass(frozen=True)
class WorkflowStatus:
    task_id: str
    name: str
    trigger: str
    enabled: bool
    paused: bool
    queued: int
    current_runs: list[str]


@dataclass(frozen=True)
class Firing:
    task_id: str
    at: str | None = None  # ISO 8601; filled in by the fire workflow
