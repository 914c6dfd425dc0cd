"""Everything that passes through Temporal. A new field needs a default, so that old histories still load."""

from dataclasses import dataclass, field
from enum import StrEnum


class Activity(StrEnum):
    READ_LINE = "read_line"
    TAKE_TURN = "take_turn"
    OBEY = "obey"
    FIRE = "fire"
    RECONCILE = "reconcile"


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
    orders: list[CommandRequest] = field(default_factory=list)


@dataclass(frozen=True)
class QueueSnapshot:
    """A task's queue, as far as its workflow needs to know."""

    deleted: bool = False
    name: str = ""
    trigger: str = ""
    enabled: bool = True
    paused: bool = False
    length: int = 0  # runs in line, those under way included
    width: int = 1  # how many may be under way at once
    due: list[str] = field(default_factory=list)  # ids of the runs whose turn it is
    wait_seconds: float | None = None  # until another becomes due

    @property
    def idle(self) -> bool:
        return self.length == 0 and self.width == 1 and self.enabled and not self.paused


@dataclass(frozen=True)
class Dispatch:
    task_id: str
    run_id: str
    check_order: bool = False  # taken on an announcement's word, without reading the line


@dataclass(frozen=True)
class TaskStatus:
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
