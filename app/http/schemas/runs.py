"""Runs and approvals as requests and replies."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, computed_field

from app.control.runs.expectations import Expectation
from app.kit.fields import Inputs, NotBlank
from app.kit.settings import Settings
from app.ops.status.runs import Waiting
from app.runs.approvals.models import Approval
from app.runs.models import Run, RunRecord, Status


class DeliveryOutline(BaseModel):
    id: str = Field(description="In the task's delivery log, which has its headers and body.")
    received_at: datetime
    source: str | None = None
    event: str | None = None

    @classmethod
    def of(cls, run: Run) -> Self | None:
        named = run.context.model_dump(include={"source", "event"}) if run.context else {}
        return cls(id=run.run_id, received_at=run.received_at, **named) if run.received_at else None


class RunView(RunRecord):
    abridged: bool = Field(False, description="In a list: the texts, events and steps were left out for their size.")
    message: str | None = Field(None, description="Of a shadow run, read by its id: what the agent would be sent.")
    waiting: Waiting | None = Field(None, description="Of a queued run, read by its id: why it has not started.")
    delivery: DeliveryOutline | None = Field(None, description="Of a run read by its id: what started it.")
    resumed_by: str | None = Field(None, description="Who last resumed it.")

    @classmethod
    def of(cls, run: Run, settings: Settings, **more: Any) -> Self:
        hidden = {} if settings.chat_history_publish_enabled else {"conversation_id": None}
        return cls.model_validate(vars(run) | hidden | more)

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
    prompt: str | None = Field(description="While a gate is pending: what the agent will be sent, with any payload.")
