"""A run and its parts. They are frozen, and only `app.runs.machine` makes a changed copy."""

import json
import secrets
from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationInfo, field_validator

from app.agents.interface import Ending
from app.agents.transcript import NO_TEXT
from app.agents.usage import Usage
from app.definitions.playbooks.models import PlaybookRef
from app.kit.storage.packing import PackedBytes
from app.runs.approvals import Approval
from app.runs.steps import AgentStep, EventStep, EventWait, RunStep, is_prompted
from app.senders.payload import Payload

PREVIEW_CHARACTERS = 500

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
    INVALID_OUTPUT = "invalid_output"
    ACCESS_REVOKED = "access_revoked"
    OUTCOME_UNKNOWN = "outcome_unknown"
    OVER_BUDGET = "over_budget"
    CANNOT_RUN = "cannot_run"
    APPROVAL_REJECTED = "approval_rejected"
    APPROVAL_EXPIRED = "approval_expired"
    CANCELLED = "cancelled"
    OWNER_CHANGED = "owner_changed"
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
    ALL_STEPS_SKIPPED = "all_steps_skipped"


class Attempt(BaseModel, frozen=True):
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


class Call(BaseModel, frozen=True):
    """A call to an agent that has ended. An attempt makes another after each question. Its output is in the journal."""

    attempt: int  # the index
    ending: Ending | None = None  # None, like the times, if the first release made or rewrote it
    started_at: datetime | None = None
    finished_at: datetime | None = None
    remote_task_id: str | None = None
    event_count: int
    last_words_length: int  # of what the agent said after its last tool call, with which the response ends
    last_words: str = ""  # their beginning, which the first release kept in place of a journal
    live_pieces: int = 0  # in a whole live copy
    usage: Usage | None = None


WriteOutcome = Literal["happened", "did_not_happen"]


class UnknownWrite(BaseModel, frozen=True):
    """A call to a tool that may or may not have taken effect. Only a person can say."""

    call_id: str = Field(description="Among the run's calls.")
    item: int | None = Field(None, description="The index of the item that it was for, in a step with `for_each`.")
    attempt: int = Field(description="The index of the attempt that made it, among its item's if it has one.")
    tool: str
    arguments: str = Field(description="JSON text. It is marked if it is cut, and the call has all of it.")
    error: str = Field(description="Why its outcome is unknown.")
    outcome: WriteOutcome | None = Field(None, description="What the person who resumed the run said.")
    resolved_by: str | None = None

    def outcome_of(self, call_id: str, attempt: int) -> WriteOutcome | None:
        """What a person said holds for the one try that they were asked about, and not for a later try of that call."""
        return self.outcome if (self.call_id, self.attempt) == (call_id, attempt) else None


class RawDelivery(BaseModel, frozen=True):
    """The delivery that started a run, byte for byte."""

    body: PackedBytes
    content_type: str
    source: str | None
    event: str | None
    headers: dict[str, str] = {}  # a few, and never a credential

    @cached_property
    def payload(self) -> Payload:
        """Kept, since each item of a list may read it."""
        return Payload(self.body, self.content_type)


class Slot(BaseModel, frozen=True):
    """A place under each concurrency limit."""

    partition: str
    overall: int
    workspace: str
    in_workspace: int


class Lease(Slot, frozen=True):
    """A worker's right to call the agent for this run and to record what came of it."""

    token: str
    expires_at: datetime
    permit: str | None = None  # a place under the task's own `concurrency.limit`
    journaled: bool = False  # any worker can take the call up, from the journal or from the step's items
    extra_slots: list[Slot] = []  # for the items under way beyond the first


class Burst(BaseModel, frozen=True):
    """The deliveries that `debounce` makes one run of."""

    key: str
    quiet_seconds: int
    since: datetime
    until: datetime  # the longest wait ends


class Origin(BaseModel, frozen=True):
    """What started the run."""

    trigger: RunTrigger | None = None
    trigger_id: str | None = None
    trigger_instance_id: str | None = None
    requested_by: str | None = None
    traceparent: str | None = None

    delivery: RawDelivery | None = None
    received_at: datetime | None = None  # unlike `queued_at`, a resumption leaves it alone
    metered_bytes: int | None = None  # set when the run counts against the pending limits on deliveries
    payload_expired: bool = False
    expired: bool = False  # retention is deleting the run, and may have taken its journal already
    replay_of: str | None = None

    scheduled_for: datetime | None = None
    backfilled: bool = False
    missed_since: datetime | None = None  # the first of the skipped fires
    missed_count: int | None = None


class Previous(BaseModel, frozen=True):
    """The task's last success, as it was when the run started. It is empty if there had been none."""

    run_id: str | None = None
    time: datetime | None = None
    result: str | None = None
    output_json: str | None = None

    @property
    def output(self) -> Any:
        return json.loads(self.output_json or "null")


class Plan(BaseModel, frozen=True):
    """What the run is to do, as its task defined it at admission."""

    task_revision: int | None = None
    playbook: PlaybookRef | None = None
    inputs: dict[str, Any] = {}
    default_agent: str | None = None  # for a playbook's steps that name none
    fallback: PlaybookRef | None = None
    tools: list[str] | None = None  # narrows the tools of every step
    remember: bool = False  # it reads `previous`, and so will the next run
    previous: Previous | None = None
    fired_at: datetime | None = None  # kept where a playbook reads it, since a resumption moves `queued_at`
    url: str | None = None
    past_run_id: str | None = None  # in a comparison, the run in whose place this one is


class Conversation(BaseModel, frozen=True):
    execution_context_id: str | None = None  # the agent's name for it
    conversation_id: str | None = None  # the thread in CAIPE's chat
    root_run_id: str | None = None
    parent_run_id: str | None = None
    follow_up_text: str | None = None
    follow_up_transport: str | None = None


class Response(BaseModel, frozen=True):
    """What CAIPE reads: the latest call's response, and the whole run's events as far back as there is room for."""

    response_full: str | None = None
    response_preview: str | None = None
    events: list[dict[str, Any]] = []

    @property
    def result(self) -> str | None:
        """It is empty if the agent only used tools."""
        return "" if self.response_full == NO_TEXT else self.response_full


class Scheduling(BaseModel, frozen=True):
    """When and where the run may go on."""

    partition: str = ""  # the runs of one partition go one at a time, in order
    not_before: datetime | None = None
    lease: Lease | None = None
    burst: Burst | None = None  # while a newer delivery can still take the run's place
    despite_disabled: bool = False  # someone asked for it, knowing that the task was disabled
    retries: int = 0
    waits: int = 0  # for the agent to be available
    waiting_since: datetime | None = None
    give_up_at: datetime | None = None  # the agent asked us to stay away for longer than we wait
    worker_lost: bool = False  # during the last attempt, which is no fault of the task
    losses: int = 0  # of workers in a row, with nothing added to the journal in between


class Finalization(BaseModel, frozen=True):
    """The hooks that follow a run's end, or its request for approval."""

    finalizing: bool = False
    failed_hooks: list[str] = []
    hooks_due_at: datetime | None = None


PARTS: Mapping[str, type[BaseModel]] = {
    "origin": Origin,
    "plan": Plan,
    "conversation": Conversation,
    "response": Response,
    "scheduling": Scheduling,
    "finalization": Finalization,
}


def new_version() -> str:
    return secrets.token_hex(8)


class Run(BaseModel, frozen=True):
    run_id: str
    task_id: str
    task_name: str
    owner_id: str | None = None
    workspace: str = ""
    version: str | None = None  # replaced by each change of state, so that a stale writer misses
    unreadable: list[str] = []  # stored fields that could not be read

    state: State
    reason: Reason | None = None
    error: str | None = None
    queued_at: datetime
    started_at: datetime
    finished_at: datetime | None = None
    cancelled_by: str | None = None
    resumed_by: str | None = None
    superseded_by: str | None = None

    steps: list[RunStep] = []
    step: int = 0
    item: int | None = None  # its index, if this is the run of one of that step's items, which is never stored as one
    item_json: str | None = None
    request_prompt: str | None = None  # of the latest step that has begun an attempt
    attempts: list[Attempt] = []
    approvals: list[Approval] = []
    calls: list[Call] = []
    unknown_write: UnknownWrite | None = None
    usage: Usage | None = None  # of those calls

    origin: Origin
    plan: Plan
    conversation: Conversation
    response: Response
    scheduling: Scheduling
    finalization: Finalization

    @field_validator("step")
    @classmethod
    def _among_steps(cls, step: int, info: ValidationInfo) -> int:
        if (steps := info.data.get("steps")) and not 0 <= step < len(steps):
            raise ValueError("is not among the steps")
        return step

    @classmethod
    def from_flat(cls, fields: Mapping[str, Any]) -> Self:
        """No two parts have a field of the same name, so each can take its own."""
        return cls.model_validate({**fields, **dict.fromkeys(PARTS, fields)})

    def flat(self) -> dict[str, Any]:
        fields = dict(vars(self))
        for part in PARTS:
            fields |= vars(fields.pop(part))
        return fields

    @property
    def key(self) -> str:
        """What the ids of its calls and contexts are made from. The items of a run share its `run_id`."""
        return self.run_id if self.item is None else f"{self.run_id}.{self.step + 1}.i{self.item + 1}"

    @property
    def fans_out(self) -> bool:
        """Its current step is done by its items."""
        return self.item is None and bool(self.steps and self.current_step.for_each)

    @property
    def in_queue(self) -> bool:
        return self.finalization.finalizing or not self.state.finished

    @property
    def from_caipe(self) -> bool:
        return self.version is None

    @property
    def why_unreadable(self) -> str:
        return f"These fields of the stored run cannot be read: {', '.join(self.unreadable)}."

    @property
    def current_step(self) -> RunStep:
        return self.steps[self.step]

    @property
    def agent_step(self) -> AgentStep:
        """The current step of a run that is known to be at one."""
        assert isinstance(self.current_step, AgentStep)
        return self.current_step

    @property
    def event_wait(self) -> EventWait | None:
        step = self.steps[self.step] if self.steps else None
        return step.waiting if isinstance(step, EventStep) else None

    @property
    def step_gets_payload(self) -> bool:
        """Only the first step that sends an agent a prompt does."""
        return not any(is_prompted(step) and not step.skip_reason for step in self.steps[: self.step])

    @property
    def time(self) -> datetime:
        """When it was due, or else when its trigger fired."""
        return self.plan.fired_at or self.origin.scheduled_for or self.origin.received_at or self.queued_at

    @property
    def needs_previous(self) -> bool:
        return self.plan.remember and self.plan.previous is None

    @property
    def result(self) -> str | None:
        """The latest answer."""
        return self.response.result

    @property
    def output(self) -> Any:
        """Of the last step that has an `output_schema`, among those that were reached and not skipped."""
        typed = [
            step for step in self.steps[: self.step + 1] if step.output_schema is not None and not step.skip_reason
        ]
        return typed[-1].output if typed else None

    @property
    def has_open_attempt(self) -> bool:
        return bool(self.attempts) and self.attempts[-1].finished_at is None

    @property
    def attempt_number(self) -> int:
        """Of the current step's open attempt, or else its next. For a finished run, of its last: 0 if it had none."""
        made = sum(each.step == self.step for each in self.attempts)
        return made if self.has_open_attempt or self.state.finished else made + 1

    @property
    def begun_since_queued(self) -> bool:
        """Whether it has had an attempt since it was admitted or last resumed."""
        return bool(self.attempts) and self.attempts[-1].started_at >= self.queued_at

    @property
    def first_attempt_since_resumed(self) -> int:
        """Its index, which is 0 if nobody has resumed the run."""
        return max((index for index, each in enumerate(self.attempts) if each.requested_by), default=0)

    @property
    def journaled(self) -> bool:
        """Whether the call under way can be taken up again where it stops."""
        return bool(self.scheduling.lease and self.scheduling.lease.journaled)

    @property
    def last_call_sent(self) -> Call | None:
        """The last that an agent heard, which that of a tool step is not."""
        heard = (each for each in reversed(self.calls) if is_prompted(self.steps[self.attempts[each.attempt].step]))
        return next(heard, None)

    @property
    def last_attempt_sent(self) -> Attempt | None:
        return self.attempts[call.attempt] if (call := self.last_call_sent) else None

    @property
    def latest_call(self) -> Call | None:
        """Of the last attempt."""
        return self.calls[-1] if self.calls and self.calls[-1].attempt == len(self.attempts) - 1 else None

    @property
    def latest_approval(self) -> Approval | None:
        """Of the last attempt."""
        return self.approvals[-1] if self.approvals and self.approvals[-1].attempt == len(self.attempts) - 1 else None

    @property
    def left_agent_waiting(self) -> bool:
        """The agent's last question went without an answer."""
        last = self.latest_approval
        return bool(last and last.question and last.status in ("withdrawn", "expired"))
