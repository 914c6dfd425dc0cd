"""A run, its steps and their attempts."""

import secrets
from datetime import datetime
from enum import StrEnum
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, computed_field

from app.definitions.playbooks.models import PlaybookRef, Step
from app.kit.storage.packing import PackedBytes
from app.runs.approvals.models import Approval

Status = Literal["pending", "running", "success", "failed", "skipped"]
RunTrigger = Literal["manual", "schedule", "webhook", "event", "fallback"]


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING_APPROVAL = "waiting_approval"
    SUCCESS = "success"
    FAILED = "failed"
    NEEDS_REVIEW = "needs_review"
    SKIPPED = "skipped"
    CANCELLED = "cancelled"

    @property
    def status(self) -> Status:
        """The nearest of the five values that CAIPE knows."""
        return _STATUSES[self]

    @property
    def finished(self) -> bool:
        return self.status not in ("pending", "running")


_STATUSES: dict[State, Status] = {
    State.QUEUED: "pending",
    State.RUNNING: "running",
    State.WAITING_APPROVAL: "running",
    State.SUCCESS: "success",
    State.FAILED: "failed",
    State.NEEDS_REVIEW: "failed",
    State.SKIPPED: "skipped",
    State.CANCELLED: "skipped",
}


class Reason(StrEnum):
    """Why a run is in its state. Unlike `error`, this holds nobody's text, so it may be logged and counted."""

    AGENT_UNAVAILABLE = "agent_unavailable"
    AGENT_NOT_STARTED = "agent_not_started"
    AGENT_ERROR = "agent_error"
    ACCESS_REVOKED = "access_revoked"
    OUTCOME_UNKNOWN = "outcome_unknown"
    CANNOT_RUN = "cannot_run"
    APPROVAL_REJECTED = "approval_rejected"
    APPROVAL_EXPIRED = "approval_expired"
    CANCELLED = "cancelled"
    TASK_DISABLED = "task_disabled"
    TASK_PAUSED = "task_paused"
    SHADOW = "shadow"
    STALE = "stale"
    MISSED = "missed"
    PREVIOUS_WAITING = "previous_waiting"
    DEBOUNCING = "debouncing"
    SUPERSEDED = "superseded"
    WAITING_FOR_EVENT = "waiting_for_event"
    EVENT_TIMEOUT = "event_timeout"


class RunStep(Step):
    """A task with an agent and a prompt has one, whose prompt is the run's `request_prompt`."""

    dynamic_agent_id: str | None = None
    result: str | None = Field(None, description="What later steps can use.")


class Attempt(BaseModel):
    step: int = Field(description="The step's index.")
    number: int = Field(description="Counts from 1 within the step.")
    state: State
    started_at: datetime
    finished_at: datetime | None = None
    running_seconds: float = Field(0, description="Spent in calls to the agent, and not waiting for people.")
    execution_context_id: str
    requested_by: str | None = Field(None, description="Who resumed the run, if that is why this attempt was made.")
    error: str | None = None
    response_preview: str | None = None


class EarlierResponse(BaseModel):
    attempt: int = Field(description="The attempt's index.")
    call: int = Field(description="The call's index. An attempt makes another call after each question.")
    text: str
    cut: bool = Field(False, description="The run had no more room, so only the beginning is left.")


class RunRecord(BaseModel):
    """The part of a run that its owner sees."""

    run_id: str
    task_id: str
    task_name: str
    owner_id: str | None = None
    state: State
    reason: Reason | None = None
    error: str | None = Field(
        None, description="The reason in words, also while the run is queued or if it was skipped."
    )
    trigger: RunTrigger | None = Field(None, description="Null for a run that CAIPE's own service made.")
    trigger_id: str | None = None
    trigger_instance_id: str | None = None
    requested_by: str | None = None
    replay_of: str | None = Field(None, description="The logged delivery that this run repeats.")
    scheduled_for: datetime | None = Field(None, description="The occurrence, or the last of those that were missed.")
    missed_count: int | None = None
    queued_at: datetime
    started_at: datetime
    finished_at: datetime | None = None
    not_before: datetime | None = Field(None, description="When a waiting run is next looked at.")
    cancelled_by: str | None = None
    superseded_by: str | None = Field(None, description="The run that took this one's place, by `debounce`.")
    payload_expired: bool = Field(False, description="The delivery's body was removed for its age.")
    failed_hooks: list[str] = Field([], description="What should have followed from the run's state, and failed.")
    hooks_due_at: datetime | None = Field(None, description="When those are tried again. They are given a day.")

    request_prompt: str | None = None
    response_preview: str | None = None
    response_full: str | None = None
    earlier_responses: list[EarlierResponse] = Field([], description="Those before it that are no step's result.")
    events: list[dict[str, Any]] = []
    playbook: PlaybookRef | None = Field(None, description="With its version, once the run has started.")
    inputs: dict[str, Any] = {}
    steps: list[RunStep] = []
    step: int = Field(0, description="The index of the current step.")
    attempts: list[Attempt] = []
    approvals: list[Approval] = []

    parent_run_id: str | None = None
    root_run_id: str | None = None
    follow_up_text: str | None = None
    follow_up_transport: str | None = None
    execution_context_id: str | None = None
    conversation_id: str | None = None
    traceparent: str | None = Field(None, description="The run's place in a trace, when tracing is on.")


class CallRecord(BaseModel):
    """Which part of a run's output came from one call to the agent. An attempt makes another after each question."""

    attempt: int
    events: int  # how many it added
    last_words_length: int
    last_words: str = ""  # their beginning, for when a later call has replaced the response
    bookmark: str | None = None
    live_pieces: int = 0  # in a whole live copy


class Context(BaseModel):
    """The delivery that started a run, byte for byte."""

    body: PackedBytes
    content_type: str
    source: str | None
    event: str | None
    headers: dict[str, str] = {}  # a few, and never a credential


class Slot(BaseModel):
    """A place under each concurrency limit."""

    lane: str
    overall: int
    workspace: str
    in_workspace: int


class Lease(Slot):
    """A worker's right to call the agent for this run and to record what came of it."""

    token: str
    expires_at: datetime
    seat: str | None = None  # a place under the task's own `concurrency.limit`

    @computed_field  # type: ignore[prop-decorator]
    @property
    def holds(self) -> list[str]:
        """A unique index lets only one run hold each of these."""
        places = [f"slot {self.overall}", f"owner {self.in_workspace} {self.workspace}", f"lane {self.lane}"]
        return [*places, f"seat {self.seat}"] if self.seat else places


class Burst(BaseModel):
    """The deliveries that `debounce` makes one run of."""

    key: str
    quiet_seconds: int
    since: datetime
    until: datetime  # the longest wait ends


class Awaited(BaseModel):
    """The event that the current step waits for."""

    correlation: str
    until: datetime


def new_version() -> str:
    return secrets.token_hex(8)


class Run(RunRecord):
    workspace: str = ""
    lane: str = ""  # runs of one lane go one at a time, in order
    context: Context | None = None
    received_at: datetime | None = None  # of a delivery; unlike `queued_at`, a resumption leaves it alone
    metered_bytes: int | None = None  # set when the run counts against the pending limits on deliveries
    despite_disabled: bool = False  # someone asked for it, knowing that the task was disabled
    backfilled: bool = False
    missed_since: datetime | None = Field(None, exclude_if=lambda at: at is None)  # the first of the skipped fires
    default_agent: str | None = None  # for a playbook's steps that name none
    fallback: PlaybookRef | None = None
    resumed_by: str | None = None
    calls: list[CallRecord] = []  # those that have ended
    burst: Burst | None = None  # while a newer delivery can still take the run's place
    listens: bool = False  # one of its steps waits for an event
    awaited: Awaited | None = None
    events_heard: list[str] = []  # each ends one step only

    lease: Lease | None = None
    worker_lost: bool = False  # during the last attempt, which is no fault of the task
    retries: int = 0
    waits: int = 0
    waiting_since: datetime | None = None  # for the agent to be available
    give_up_at: datetime | None = None  # the agent asked us to stay away for longer than we wait
    unsettled: bool = False  # finished, but what follows from that is still to be done
    version: str | None = None  # replaced by each change of state, so that a stale writer misses
    unreadable: list[str] = Field([], exclude=True)  # stored fields that could not be read

    @property
    def in_line(self) -> bool:
        return self.unsettled or not self.state.finished

    @property
    def from_caipe(self) -> bool:
        return self.version is None

    @property
    def current_step(self) -> RunStep:
        return self.steps[self.step]

    @property
    def step_gets_payload(self) -> bool:
        """Only the first step that calls an agent does."""
        return all(step.wait_for for step in self.steps[: self.step])

    @property
    def open_attempt(self) -> bool:
        return bool(self.attempts) and self.attempts[-1].finished_at is None

    @property
    def last_attempt_sent(self) -> Attempt | None:
        return self.attempts[self.calls[-1].attempt] if self.calls else None

    @property
    def left_agent_waiting(self) -> bool:
        """The agent's last question went without an answer."""
        last = self.approvals[-1] if self.approvals else None
        if not (last and last.question and last.attempt == len(self.attempts) - 1):
            return False
        return last.status in ("withdrawn", "expired")

    def is_due(self, moment: datetime) -> bool:
        return self.state is State.QUEUED and (self.not_before is None or self.not_before <= moment)

    def with_last_attempt(self, **fields: Any) -> Self:
        return self.changed(attempts=[*self.attempts[:-1], self.attempts[-1].model_copy(update=fields)])

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields | {"version": new_version()})
