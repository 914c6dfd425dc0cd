"""Routes that read and steer runs."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from fastapi import Depends, Query
from pydantic import BaseModel, Field, computed_field

from app.agents.usage import Usage
from app.control.runs import Expectation, RunControl
from app.definitions.playbooks.models import PlaybookRef
from app.definitions.playbooks.steps import Step
from app.http.dependencies import CurrentCaller, IfMatch, InTeam, Part
from app.http.idempotency import Keyed
from app.http.routing import json_router
from app.kit.errors import Invalid, Refusal
from app.kit.fields import Inputs, Instant, NotBlank
from app.kit.identity.access import scope_of
from app.kit.settings import Settings
from app.ops.status.runs import RunStatus, Waiting
from app.runs.approvals import Approval
from app.runs.drafts import FollowUp
from app.runs.message import shadow_message
from app.runs.models import Attempt, Reason, Run, RunTrigger, State, Status, UnknownWrite, WriteOutcome
from app.runs.steps import RunStep
from app.runs.storage.history import RunQuery

router = json_router("runs")

SHORTEST_SEARCH = 4  # fewer characters would match too many ids to sort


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


class RunRequest(BaseModel):
    inputs: Inputs = Field({}, description="Laid over the task's own inputs.")


class ResumeRequest(Expectation):
    outcome: WriteOutcome | None = Field(
        None, description="Needed for a run's `unknown_write`. With `did_not_happen`, that call is made again."
    )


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


async def _query(
    limit: Annotated[int, Query(ge=1, le=500)] = 500,
    cursor: Annotated[str | None, Query(description="The run_id of the last run on the page before.")] = None,
    state: Annotated[list[State] | None, Query()] = None,
    trigger: RunTrigger | None = None,
    since: Annotated[Instant | None, Query(description="Only runs started at or after this time.")] = None,
    until: Annotated[Instant | None, Query(description="Only runs started before this time.")] = None,
    search: Annotated[str, Query(max_length=200, description="A run's id, or its first four or more characters.")] = "",
    parent_run_id: Annotated[str | None, Query(description="Only this run's follow-ups.")] = None,
    order: Annotated[Literal["newest", "oldest"], Query(description="Which runs come first.")] = "newest",
) -> RunQuery:
    if 0 < len(prefix := search.strip()) < SHORTEST_SEARCH:
        raise Invalid(f"search: must be at least the first {SHORTEST_SEARCH} characters of a run's id.")
    return RunQuery(
        limit,
        states=tuple(state or ()),
        trigger=trigger,
        since=since,
        until=until,
        id_prefix=prefix,
        parent_run_id=parent_run_id,
        after=cursor,
        oldest_first=order == "oldest",
    )


Filters = Annotated[RunQuery, Depends(_query)]


@router.post("/tasks/{task_id}/run")
async def run_task(
    task_id: str,
    caller: CurrentCaller,
    control: Part[RunControl],
    request: Keyed,
    expected: IfMatch,
    given: RunRequest | None = None,
) -> Triggered:
    """Queue a run now, whatever the task's trigger and even if it is disabled."""
    run_id = await control.start(task_id, caller, given.inputs if given else {}, request, expected)
    return Triggered(task_id=task_id, run_id=run_id)


@router.get("/tasks/{task_id}/runs")
async def list_task_runs(
    task_id: str, query: Filters, caller: CurrentCaller, status: Part[RunStatus], settings: Part[Settings]
) -> list[RunView]:
    found = await status.page_of_task(task_id, query, caller)
    return [RunView.of(each.run, settings, abridged=each.abridged) for each in found]


@router.get("/runs")
async def list_runs(
    query: Filters,
    caller: CurrentCaller,
    status: Part[RunStatus],
    settings: Part[Settings],
    task_id: str | None = None,
    team: InTeam = None,
) -> list[RunView]:
    """The caller's runs and those of their teams' tasks, or everyone's for an admin."""
    found = await status.page(replace(query, task_id=task_id), scope_of(caller, team=team))
    return [RunView.of(each.run, settings, abridged=each.abridged) for each in found]


@router.get("/runs/{run_id}")
async def get_run(
    run_id: str, caller: CurrentCaller, control: Part[RunControl], status: Part[RunStatus], settings: Part[Settings]
) -> RunView:
    run = await control.readable(run_id, caller)
    waiting, delivery = await status.why_waiting(run), DeliveryOutline.of(run)
    steps = [
        StepView.of(step, (await control.runs.items.totals(run, index)).counts if step.items else None)
        for index, step in enumerate(run.steps)
    ]
    return RunView.of(run, settings, message=shadow_message(run), waiting=waiting, delivery=delivery, steps=steps)


@router.post("/runs/{run_id}/cancel", status_code=202)
async def cancel_run(
    run_id: str,
    caller: CurrentCaller,
    control: Part[RunControl],
    settings: Part[Settings],
    expected: Expectation | None = None,
) -> RunView:
    """A queued run is cancelled at once, and a running one within about a second.

    A run that needs review is dismissed: it becomes `cancelled`, and keeps its `reason` and `error`.
    """
    return RunView.of(await control.cancel(run_id, caller, expected), settings)


@router.post("/runs/{run_id}/resume", status_code=202)
async def resume_run(
    run_id: str,
    caller: CurrentCaller,
    control: Part[RunControl],
    settings: Part[Settings],
    given: ResumeRequest | None = None,
) -> RunView:
    """Queue a new attempt of a run that failed or needs review. A model with tools goes on from its last call."""
    return RunView.of(await control.resume(run_id, caller, given, given.outcome if given else None), settings)


@router.post("/runs/resume")
async def resume_runs(given: RunIds, caller: CurrentCaller, control: Part[RunControl]) -> list[Resumption]:
    """Resume several runs, in the order given. One that cannot be resumed does not stop the others."""
    results = []
    for run_id in dict.fromkeys(given.run_ids):
        try:
            await control.resume(run_id, caller, given)
            results.append(Resumption(run_id=run_id, resumed=True))
        except Refusal as refusal:
            results.append(Resumption(run_id=run_id, resumed=False, detail=str(refusal)))
    return results


@router.post("/tasks/{task_id}/runs/{run_id}/follow-up", status_code=202)
async def follow_up(
    task_id: str, run_id: str, given: FollowUpText, caller: CurrentCaller, control: Part[RunControl], request: Keyed
) -> FollowUpAccepted:
    """Queue a run that continues this one's conversation. As in CAIPE, the task's prompt is sent again before it."""
    message = FollowUp(given.user_text.strip(), caller.email, "webui")
    queued = await control.follow_up(task_id, run_id, message, caller, request, "follow_up")
    return FollowUpAccepted(task_id=task_id, run_id=queued, parent_run_id=run_id)


@router.post("/runs/{run_id}/follow-up", status_code=202)
async def follow_up_run(
    run_id: str,
    given: FollowUpText,
    caller: CurrentCaller,
    control: Part[RunControl],
    request: Keyed,
) -> FollowUpAccepted:
    """Queue a run that continues this one's conversation with the text."""
    task_id = (await control.readable(run_id, caller)).task_id
    message = FollowUp(given.user_text.strip(), caller.email, "api", caipe_wording=False)
    queued = await control.follow_up(task_id, run_id, message, caller, request, "follow_up_run")
    return FollowUpAccepted(task_id=task_id, run_id=queued, parent_run_id=run_id)
