"""Routes that read and steer runs."""

from dataclasses import replace
from typing import Annotated

from fastapi import Depends, Query

from app.admission.shadow import rehearsed_message
from app.audit.trail import Entry
from app.errors import BadRequest, Conflict, NotFound, Refusal
from app.fields import Instant
from app.identity.authenticators import CurrentCaller
from app.runs.drafts import FollowUp, follow_up_run
from app.runs.history import RunQuery
from app.runs.models import Run, RunTrigger, State
from app.runs.schemas import FollowUpAccepted, FollowUpText, Resumption, RunIds, RunRequest, RunView
from app.services import Services
from app.tasks.schemas import Triggered
from app.web.routing import CurrentServices, json_router

router = json_router("runs")


async def _query(
    limit: Annotated[int, Query(ge=1, le=500)] = 500,
    cursor: Annotated[str | None, Query(description="The run_id of the last run on the page before.")] = None,
    state: Annotated[list[State] | None, Query()] = None,
    trigger: RunTrigger | None = None,
    since: Annotated[Instant | None, Query(description="Only runs started at or after this time.")] = None,
) -> RunQuery:
    return RunQuery(limit, states=tuple(state or ()), trigger=trigger, since=since, after=cursor)


Filters = Annotated[RunQuery, Depends(_query)]


def _view(run: Run, services: Services, *, abridged: bool = False) -> RunView:
    hidden = {} if services.settings.chat_history_publish_enabled else {"conversation_id": None}
    return RunView.model_validate(vars(run) | hidden | {"abridged": abridged})


async def _page(query: RunQuery, services: Services) -> list[RunView]:
    return [_view(each.run, services, abridged=each.abridged) for each in await services.history.page(query)]


@router.post("/tasks/{task_id}/run")
async def run_task(
    task_id: str, caller: CurrentCaller, services: CurrentServices, given: RunRequest | None = None
) -> Triggered:
    """Queue a run now, whatever the task's trigger and even if it is disabled."""
    task = await services.tasks.accessible(task_id, caller)
    return Triggered(
        task_id=task_id, run_id=await services.control.start(task, caller.email, given.inputs if given else {})
    )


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
async def list_runs(query: Filters, caller: CurrentCaller, services: CurrentServices) -> list[RunView]:
    """The caller's runs, or everyone's for an admin."""
    return [run for run in await _page(replace(query, owner=caller.scope), services) if caller.may_access(run.owner_id)]


@router.get("/runs/{run_id}")
async def get_run(run_id: str, caller: CurrentCaller, services: CurrentServices) -> RunView:
    run = await services.control.readable(run_id, caller)
    return _view(run, services).model_copy(update={"message": rehearsed_message(run)})


@router.post("/runs/{run_id}/cancel", status_code=202)
async def cancel_run(run_id: str, caller: CurrentCaller, services: CurrentServices) -> RunView:
    """A queued run is cancelled at once, and a running one within about a second.

    A run that needs review is dismissed: it becomes `cancelled`, and keeps its `reason` and `error`.
    """
    return _view(await services.control.cancel(run_id, caller), services)


@router.post("/runs/{run_id}/resume", status_code=202)
async def resume_run(run_id: str, caller: CurrentCaller, services: CurrentServices) -> RunView:
    """Queue a new attempt of a run that failed or needs review."""
    return _view(await services.control.resume(run_id, caller), services)


@router.post("/runs/resume")
async def resume_runs(given: RunIds, caller: CurrentCaller, services: CurrentServices) -> list[Resumption]:
    """Resume several runs, in the order given. One that cannot be resumed does not stop the others."""
    results = []
    for run_id in dict.fromkeys(given.run_ids):
        try:
            run = await services.control.resume(run_id, caller)
            entry = Entry(action="resume_run", actor=caller.email, via="api", task_id=run.task_id, run_id=run_id)
            await services.audit.record(entry, [run.owner_id])
            results.append(Resumption(run_id=run_id, resumed=True))
        except Refusal as refusal:
            results.append(Resumption(run_id=run_id, resumed=False, detail=str(refusal)))
    return results


@router.post("/tasks/{task_id}/runs/{run_id}/follow-up", status_code=202)
async def follow_up(
    task_id: str, run_id: str, given: FollowUpText, caller: CurrentCaller, services: CurrentServices
) -> FollowUpAccepted:
    """Queue a run that continues this one's conversation."""
    task = await services.tasks.accessible(task_id, caller)
    if not task.enabled:
        raise Conflict("The task is disabled. Enable it to follow up.")
    parent = await services.runs.parent(task_id, run_id)
    if not parent.execution_context_id:
        raise Conflict("The run has no conversation to continue.")
    if not (text := given.user_text.strip()):
        raise BadRequest("user_text: must not be blank.")
    admitted = await services.admission.admit(
        follow_up_run(task, "manual", parent, FollowUp(text, caller.email, "webui"))
    )
    return FollowUpAccepted(task_id=task_id, run_id=admitted.run_id, parent_run_id=run_id)
