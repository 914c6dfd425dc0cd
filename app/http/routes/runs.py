"""Routes that read and steer runs."""

from dataclasses import replace
from typing import Annotated, Literal

from fastapi import Depends, Query, Request

from app.control.audit import Entry
from app.control.runs.expectations import Expectation
from app.definitions.tasks.schemas import Triggered
from app.http.auditing import audit_only_if
from app.http.idempotency import Keyed
from app.http.preconditions import IfMatch
from app.http.routing import CurrentServices, json_router
from app.http.schemas.runs import (
    DeliveryOutline,
    FollowUpAccepted,
    FollowUpText,
    Resumption,
    RunIds,
    RunRequest,
    RunView,
)
from app.http.waiting import why_waiting
from app.kit.errors import Invalid, NotFound, Refusal
from app.kit.fields import Instant
from app.kit.identity.authenticators import CurrentCaller
from app.runs.admission.shadow import rehearsed_message
from app.runs.drafts import FollowUp
from app.runs.models import Run, RunTrigger, State
from app.runs.storage.history import RunQuery
from app.wiring.services import Services

router = json_router("runs")

SHORTEST_SEARCH = 4  # fewer characters would match too many ids to sort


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


def _view(run: Run, services: Services, *, abridged: bool = False) -> RunView:
    hidden = {} if services.settings.chat_history_publish_enabled else {"conversation_id": None}
    return RunView.model_validate(vars(run) | hidden | {"abridged": abridged})


def _delivery(run: Run) -> DeliveryOutline | None:
    named = run.context.model_dump(include={"source", "event"}) if run.context else {}
    return DeliveryOutline(id=run.run_id, received_at=run.received_at, **named) if run.received_at else None


async def _page(query: RunQuery, services: Services) -> list[RunView]:
    return [_view(each.run, services, abridged=each.abridged) for each in await services.history.page(query)]


@router.post("/tasks/{task_id}/run")
async def run_task(
    task_id: str,
    caller: CurrentCaller,
    services: CurrentServices,
    request: Keyed,
    expected: IfMatch,
    given: RunRequest | None = None,
) -> Triggered:
    """Queue a run now, whatever the task's trigger and even if it is disabled."""
    task = await services.tasks.accessible(task_id, caller)
    run_id = await services.control.start(task, caller.email, given.inputs if given else {}, request, expected)
    return Triggered(task_id=task_id, run_id=run_id)


@router.get("/tasks/{task_id}/runs")
async def list_task_runs(
    task_id: str, query: Filters, caller: CurrentCaller, services: CurrentServices
) -> list[RunView]:
    try:
        caller.require_access(await services.tasks.owner_of(task_id))
    except NotFound:
        # CAIPE could leave runs behind when it deleted a task.
        left = await _page(replace(query, task_id=task_id), services)
        if not left:
            raise
        return [run for run in left if caller.may_access(run.owner_id)]
    return await _page(replace(query, task_id=task_id), services)


@router.get("/runs")
async def list_runs(
    query: Filters, caller: CurrentCaller, services: CurrentServices, task_id: str | None = None
) -> list[RunView]:
    """The caller's runs, or everyone's for an admin."""
    found = await _page(replace(query, owner=caller.scope, task_id=task_id), services)
    return [run for run in found if caller.may_access(run.owner_id)]


@router.get("/runs/{run_id}")
async def get_run(run_id: str, caller: CurrentCaller, services: CurrentServices) -> RunView:
    run = await services.control.readable(run_id, caller)
    more = {"message": rehearsed_message(run), "waiting": await why_waiting(run, services), "delivery": _delivery(run)}
    return _view(run, services).model_copy(update=more)


@router.post("/runs/{run_id}/cancel", status_code=202)
async def cancel_run(
    run_id: str, caller: CurrentCaller, services: CurrentServices, request: Request, expected: Expectation | None = None
) -> RunView:
    """A queued run is cancelled at once, and a running one within about a second.

    A run that needs review is dismissed: it becomes `cancelled`, and keeps its `reason` and `error`.
    """
    run, changed = await services.control.cancel(run_id, caller, expected)
    audit_only_if(changed, request)
    return _view(run, services)


@router.post("/runs/{run_id}/resume", status_code=202)
async def resume_run(
    run_id: str, caller: CurrentCaller, services: CurrentServices, expected: Expectation | None = None
) -> RunView:
    """Queue a new attempt of a run that failed or needs review."""
    return _view(await services.control.resume(run_id, caller, expected), services)


@router.post("/runs/resume")
async def resume_runs(given: RunIds, caller: CurrentCaller, services: CurrentServices) -> list[Resumption]:
    """Resume several runs, in the order given. One that cannot be resumed does not stop the others."""
    results = []
    for run_id in dict.fromkeys(given.run_ids):
        try:
            run = await services.control.resume(run_id, caller, given)
            entry = Entry(action="resume_run", actor=caller.email, via="api", task_id=run.task_id, run_id=run_id)
            await services.audit.record(entry, [run.owner_id])
            results.append(Resumption(run_id=run_id, resumed=True))
        except Refusal as refusal:
            results.append(Resumption(run_id=run_id, resumed=False, detail=str(refusal)))
    return results


@router.post("/tasks/{task_id}/runs/{run_id}/follow-up", status_code=202)
async def follow_up(
    task_id: str, run_id: str, given: FollowUpText, caller: CurrentCaller, services: CurrentServices, request: Keyed
) -> FollowUpAccepted:
    """Queue a run that continues this one's conversation. As in CAIPE, the task's prompt is sent again before it."""
    task = await services.tasks.accessible(task_id, caller)
    message = FollowUp(given.user_text.strip(), caller.email, "webui")
    queued = await services.control.follow_up(task, run_id, message, request)
    return FollowUpAccepted(task_id=task_id, run_id=queued, parent_run_id=run_id)


@router.post("/runs/{run_id}/follow-up", status_code=202)
async def follow_up_run(
    run_id: str, given: FollowUpText, caller: CurrentCaller, services: CurrentServices, request: Keyed
) -> FollowUpAccepted:
    """Queue a run that continues this one's conversation with the text."""
    task = await services.tasks.accessible((await services.runs.get(run_id)).task_id, caller)
    message = FollowUp(given.user_text.strip(), caller.email, "api", caipe_wording=False)
    queued = await services.control.follow_up(task, run_id, message, request)
    return FollowUpAccepted(task_id=task.id, run_id=queued, parent_run_id=run_id)
