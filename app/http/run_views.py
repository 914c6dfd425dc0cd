"""A run, as the API shows it."""

from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel, Field, computed_field

from app.agents.usage import Usage
from app.definitions.playbooks.models import PlaybookRef
from app.definitions.playbooks.steps import Step
from app.kit.settings import Settings
from app.ops.status.runs import Waiting
from app.runs.approvals import Approval
from app.runs.models import Attempt, Reason, Run, RunTrigger, State, Status, UnknownWrite
from app.runs.steps import RunStep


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
    output: Any = Field(None, description="The JSON that fits `output_schema`, or that a tool gave.")
    skip_reason: str | None = Field(None, description="Why `when` did not hold, if the step was skipped.")
    item_count: int | None = Field(None, description="How many items `for_each` gave, once the run has reached it.")
    item_states: dict[State, int] | None = Field(None, description="Of a run read by its id: those items, by state.")

    @classmethod
    def of(cls, step: RunStep, item_states: dict[State, int] | None = None) -> Self:
        derived = {"output": step.output if step.output_json else None, "item_count": step.items and step.items.count}
        return cls.model_validate(vars(step) | derived | {"item_states": item_states})


class PreviousView(BaseModel, from_attributes=True):
    """The task's last success, as this run saw it. Every field is null if there had been none."""

    run_id: str | None = None
    time: datetime | None = None
    result: str | None = None
    output: Any = None


class RunView(BaseModel):
    run_id: str
    task_id: str
    task_name: str
    task_revision: int | None = Field(None, description="The revision of its task when the run was queued.")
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
    output: Any = Field(None, description="Of the last step that has an `output_schema` and was not skipped.")
    previous: PreviousView | None = Field(None, description="If the run was told of its task's last success.")
    events: list[dict[str, Any]] = []
    playbook: PlaybookRef | None = Field(None, description="With its version, once the run has started.")
    inputs: dict[str, Any] = {}
    steps: list[StepView] = []
    step: int = Field(0, description="The index of the current step.")
    attempts: list[Attempt] = []
    approvals: list[Approval] = []
    unknown_write: UnknownWrite | None = Field(None, description="To resume the run, say what became of this call.")
    usage: Usage | None = Field(None, description="Up to when it last stopped running. Null if it called no model.")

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
    def of(cls, run: Run, settings: Settings, steps: list[StepView] | None = None, **more: Any) -> Self:
        hidden = {} if settings.chat_history_publish_enabled else {"conversation_id": None}
        parts = {"delivery": None, "steps": steps or list(map(StepView.of, run.steps)), "output": run.output}
        return cls.model_validate(run.flat() | parts | hidden | more)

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
