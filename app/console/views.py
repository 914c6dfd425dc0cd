"""Read-only routes that shape data for a page, where the REST API would take a request for each row."""

import asyncio
import re
from datetime import datetime, timedelta
from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, Field

from app.clock import now
from app.console.choices import Choices, choices_for
from app.console.markdown import render_markdown
from app.console.routing import console_router
from app.identity.authenticators import CurrentCaller
from app.runs.store import NEWEST_FIRST
from app.services import Services
from app.storage.mongo import ANY_CASE, Document
from app.tasks.routes import task_view
from app.tasks.schemas import TaskView
from app.tasks.store import BY_AGENT
from app.web.routing import CurrentServices

router = console_router()

TASKS_A_PAGE = 50
RUNS_A_ROW = 10
RUNS_A_CHART = 2000


class Installation(BaseModel):
    providers: dict[str, bool] = Field(description="For each, whether the sender issues the secret.")
    temporal_ui_url: str | None
    temporal_namespace: str


class RunOutline(BaseModel):
    state: str
    started_at: datetime
    finished_at: datetime | None = None


class TaskRow(BaseModel):
    task: TaskView
    runs: list[RunOutline]


class TaskPage(BaseModel):
    rows: list[TaskRow]
    total: int
    page_size: int = TASKS_A_PAGE


class Activity(BaseModel):
    runs: list[RunOutline]
    complete: bool


class Text(BaseModel):
    text: str


class Rendered(BaseModel):
    html: str | None = Field(description="Null for a text that is too large to render. It is shown as it is.")


async def _newest_runs(services: Services, query: Document, limit: int) -> list[RunOutline]:
    collation = ANY_CASE if "owner_id" in query else None
    found = services.database.runs.find(query, ["status", *RunOutline.model_fields], collation=collation)
    documents = await found.sort(NEWEST_FIRST).limit(limit).batch_size(limit).to_list(None)
    # CAIPE's runs have only a status.
    return [RunOutline(**{"state": each["status"]} | each) for each in documents if each.get("started_at")]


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


@router.get("/tasks")
async def page_tasks(
    caller: CurrentCaller,
    services: CurrentServices,
    search: Annotated[str, Query(max_length=200, pattern=r"^[^\x00]*$")] = "",
    page: Annotated[int, Query(ge=0, le=10**6)] = 0,
    everyone: bool = False,
) -> TaskPage:
    """By agent and then by id, each with its latest runs."""
    owner = caller.scope if everyone else caller.email
    query: Document = {"owner_id": owner} if owner else {}
    if search:
        pattern = {"$regex": re.escape(search), "$options": "i"}
        query["$or"] = [{field: pattern} for field in ("name", "_id", "dynamic_agent_id")]
    tasks, collation = services.database.tasks, ANY_CASE if owner else None
    in_order = tasks.find(query, ["_id"], collation=collation).sort(BY_AGENT)
    ids = [each["_id"] async for each in in_order.skip(page * TASKS_A_PAGE).limit(TASKS_A_PAGE)]
    found = [task async for task in services.tasks.search(None, {"_id": {"$in": ids}})]
    shown = sorted((task for task in found if caller.may_access(task.owner_id)), key=lambda task: ids.index(task.id))
    runs = await asyncio.gather(*(_newest_runs(services, {"task_id": task.id}, RUNS_A_ROW) for task in shown))
    return TaskPage(
        rows=[TaskRow(task=task_view(task, services), runs=its) for task, its in zip(shown, runs, strict=True)],
        total=await (tasks.count_documents(query, collation=collation) if query else services.tasks.count()),
    )


@router.get("/activity")
async def recent_activity(
    caller: CurrentCaller,
    services: CurrentServices,
    hours: Annotated[int, Query(ge=1, le=31 * 24)] = 24,
    task_id: str | None = None,
) -> Activity:
    """The newest runs of the period, as many as a chart is drawn from."""
    query: Document = {"started_at": {"$gte": now() - timedelta(hours=hours)}}
    if task_id:
        caller.require_access(await services.tasks.owner_of(task_id))
        query["task_id"] = task_id
    elif caller.scope:
        query["owner_id"] = caller.scope
    runs = await _newest_runs(services, query, RUNS_A_CHART)
    return Activity(runs=runs, complete=len(runs) < RUNS_A_CHART)


@router.post("/markdown")
async def render(given: Text, _: CurrentCaller) -> Rendered:
    return Rendered(html=await asyncio.to_thread(render_markdown, given.text))
