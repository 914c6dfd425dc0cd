"""Read-only routes that shape data for a page, where the REST API would take a request for each row."""

import asyncio
from datetime import timedelta
from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, Field

from app.definitions.tasks.store import no_such_task
from app.http.console.choices import Choices, choices_for
from app.http.console.markdown import render_markdown
from app.http.console.routing import console_router
from app.http.console.task_list import TaskList, TaskPage, TaskQuery, TaskRow, TaskSummary
from app.http.routing import CurrentServices
from app.kit.clock import now
from app.kit.identity.authenticators import CurrentCaller
from app.ops.diagnostics.workspace import Concern
from app.runs.storage.outlines import RunOutline

router = console_router()

RUNS_A_CHART = 2000


class Installation(BaseModel):
    providers: dict[str, bool] = Field(description="For each, whether the sender issues the secret.")
    temporal_ui_url: str | None
    temporal_namespace: str


class Health(BaseModel):
    concerns: list[Concern]
    dispatched: bool = Field(description="Whether the rollout mode lets the caller's runs start.")


class TaskDetail(TaskRow):
    """With the operator's limits, which apply beside the task's own budget."""

    default_failure_limit: int
    owner_runs_per_day: int | None


class Activity(BaseModel):
    runs: list[RunOutline]
    complete: bool


class Text(BaseModel):
    text: str


class Rendered(BaseModel):
    html: str | None = Field(description="Null for a text that is too large to render. It is shown as it is.")


@router.get("/installation")
async def describe_installation(_: CurrentCaller, services: CurrentServices) -> Installation:
    return Installation(
        providers={name: provider.issues_secret for name, provider in services.providers.items()},
        temporal_ui_url=services.settings.temporal_ui_url,
        temporal_namespace=services.settings.temporal_namespace,
    )


@router.get("/choices")
async def list_choices(
    caller: CurrentCaller,
    services: CurrentServices,
    owner: Annotated[str | None, Query(max_length=320, description="Of the task, if not the caller.")] = None,
) -> Choices:
    caller.require_access(owner or caller.email)
    return choices_for(owner or caller.email, services)


@router.get("/health")
async def check_health(caller: CurrentCaller, services: CurrentServices) -> Health:
    """Every open page asks now and then, so unlike the diagnostics it calls no agent."""
    workspace = caller.email.lower()
    health = await services.diagnostics.health(None if caller.is_admin else workspace)
    return Health(concerns=health.concerns, dispatched=services.rollout.dispatches(workspace))


@router.get("/overview")
async def summarise_tasks(caller: CurrentCaller, services: CurrentServices, shown: str = "") -> TaskSummary:
    return await TaskList(services, caller.scope).summary(shown)


@router.get("/tasks")
async def page_tasks(
    asked: Annotated[TaskQuery, Query()], caller: CurrentCaller, services: CurrentServices
) -> TaskPage:
    return await TaskList(services, caller.scope if asked.everyone else caller.email).page(asked)


@router.get("/tasks/{task_id}")
async def describe_task(task_id: str, caller: CurrentCaller, services: CurrentServices) -> TaskDetail:
    caller.require_access(owner := await services.tasks.owner_of(task_id))
    if not (rows := await TaskList(services, owner).rows([task_id], {})):
        raise no_such_task()
    return TaskDetail(
        **vars(rows[0]),
        default_failure_limit=services.settings.budget_max_consecutive_failures,
        owner_runs_per_day=services.settings.budget_max_runs_per_day_per_owner,
    )


@router.get("/activity")
async def recent_activity(
    caller: CurrentCaller,
    services: CurrentServices,
    hours: Annotated[int, Query(ge=1, le=31 * 24)] = 24,
    task_id: str | None = None,
) -> Activity:
    """The newest runs of the period, as many as a chart is drawn from."""
    if task_id:
        caller.require_access(await services.tasks.owner_of(task_id))
    since, owner = now() - timedelta(hours=hours), None if task_id else caller.scope
    runs = await services.runs.outlines.newest(since, RUNS_A_CHART, owner=owner, task_id=task_id)
    return Activity(runs=runs, complete=len(runs) < RUNS_A_CHART)


@router.post("/markdown")
async def render(given: Text, _: CurrentCaller) -> Rendered:
    return Rendered(html=await asyncio.to_thread(render_markdown, given.text))
