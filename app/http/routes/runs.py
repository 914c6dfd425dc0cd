"""Routes that read and steer runs."""

from dataclasses import replace
from typing import Annotated, Literal

from fastapi import Depends, Query
from pydantic import BaseModel, Field

from app.control.runs import Expectation, RunControl
from app.http.dependencies import CurrentCaller, IfMatch, InTeam, Part
from app.http.idempotency import Keyed
from app.http.routing import json_router
from app.http.run_views import DeliveryOutline, RunView, StepView
from app.kit.errors import Invalid, Refusal
from app.kit.fields import Inputs, Instant, NotBlank
from app.kit.identity.access import scope_of
from app.kit.settings import Settings
from app.ops.status.runs import RunStatus
from app.runs.drafts import FollowUp
from app.runs.message import shadow_message
from app.runs.models import RunTrigger, State, WriteOutcome
from app.runs.storage.history import RunQuery

router = json_router("runs")

SHORTEST_SEARCH = 4  # fewer characters would match too many ids to sort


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
