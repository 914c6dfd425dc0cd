"""Runs and approvals as requests and replies."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, computed_field

from app.agents.interface import Ending
from app.control.runs import Expectation
from app.definitions.playbooks.models import PlaybookRef, Step
from app.kit.fields import Inputs, NotBlank
from app.kit.settings import Settings
from app.ops.status.runs import Waiting
from app.runs.approvals import Approval
from app.runs.models import Attempt, Reason, Run, RunTrigger, State, Status


class DeliveryOutline(BaseModel):
    id: str = Field(description="In the task's delivery log, which has its headers and body.")
    received_at: datetime
    source: str | None = None
    event: str | None = None

    @classmethod
    def of(cls, run: Run) -> Self | None:
        named = run.origin.delivery.model_dump(include={"source", "event"}) if run.origin.delivery else {}
        return cls(id=run.run_id, received_at=run.origin.received_at, **named) if run.origin.received_at else None


class StepView(Step):
    """A task with an agent and a prompt has one, whose prompt is the run's `request_prompt`."""

    dynamic_agent_id: str | None = None
    result: str | None = Field(None, description="What later steps can use.")


class CallView(BaseModel):
    id: str
    step: int = Field(description="The step's index.")
    attempt: int = Field(description="The attempt's index among all of the run's.")
    kind: Literal["agent"]
    state: Ending = Field(description="How the call ended.")
    started_at: datetime
    finished_at: datetime | None = None
    result: str | None = Field(None, description="What the agent answered, or had said when the call ended.")
    cut: bool = Field(False, description="Release 0.1.0 made the call, and kept only the beginning of its result.")


class RunView(BaseModel):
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
    events: list[dict[str, Any]] = []
    playbook: PlaybookRef | None = Field(None, description="With its version, once the run has started.")
    inputs: dict[str, Any] = {}
    steps: list[StepView] = []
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

    abridged: bool = Field(False, description="In a list: the texts, events and steps were left out for their size.")
    message: str | None = Field(None, description="Of a shadow run, read by its id: what the agent would be sent.")
    waiting: Waiting | None = Field(None, description="Of a queued run, read by its id: why it has not started.")
    delivery: DeliveryOutline | None = Field(None, description="Of a run read by its id: what started it.")
    resumed_by: str | None = Field(None, description="Who last resumed it.")

    @classmethod
    def of(cls, run: Run, settings: Settings, **more: Any) -> Self:
        hidden = {} if settings.chat_history_publish_enabled else {"conversation_id": None}
        return cls.model_validate(
            run.flat() | {"delivery": None, "steps": [vars(step) for step in run.steps]} | hidden | more
        )

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Status:
        return self.state.status

    @computed_field  # type: ignore[prop-decorator]
    @property
    def running_seconds(self) -> float | None:
        """Spent in calls to agents, without any wait for a worker, a person or an event. Null if none is known."""
        if self.trigger is None and self.finished_at and self.reason is None:  # CAIPE's own runs never waited
            return (self.finished_at - self.started_at).total_seconds()
        return sum(attempt.running_seconds for attempt in self.attempts) or None


class RunRequest(BaseModel):
    inputs: Inputs = Field({}, description="Laid over the task's own inputs.")


class RunIds(Expectation):
    run_ids: list[Annotated[str, Field(max_length=200), NotBlank]] = Field(min_length=1, max_length=500)


class Resumption(BaseModel):
    run_id: str
    resumed: bool
    detail: str | None = Field(None, description="Why not.")


class FollowUpText(BaseModel):
    user_text: str = Field(min_length=1, max_length=10_000)


class FollowUpAccepted(BaseModel):
    status: Literal["accepted"] = "accepted"
    task_id: str
    run_id: str
    parent_run_id: str


class Triggered(BaseModel):
    status: Literal["triggered"] = "triggered"
    task_id: str
    run_id: str


class ApprovalView(Approval):
    run_id: str
    task_id: str
    task_name: str
    owner_id: str | None
    step_name: str
    dynamic_agent_id: str | None

    @classmethod
    def of(cls, run: Run, approval: Approval, **more: Any) -> Self:
        step = run.steps[approval.step]
        facts = run.model_dump(include={"run_id", "task_id", "task_name", "owner_id"})
        return cls(**vars(approval), **facts, step_name=step.name, dynamic_agent_id=step.dynamic_agent_id, **more)


class ApprovalDetail(ApprovalView):
    prompt: str | None = Field(
        description="While a gate is pending: what the agent will be sent, with any payload. "
        "A named agent on a schedule also gets a sentence that says the time at which it is called."
    )
