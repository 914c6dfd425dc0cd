"""Read-only routes that shape data for a page, where the REST API would take a request for each row."""

import asyncio
from datetime import timedelta
from typing import Annotated, Any, Self

from fastapi import Query
from pydantic import BaseModel, Field

from app.definitions.playbooks.library import Library, Unaccepted
from app.definitions.playbooks.models import PlaybookRef
from app.definitions.tasks.store import TaskStore
from app.http.console.markdown import render_markdown
from app.http.dependencies import CurrentCaller, Part, Providers
from app.http.routes.tasks import TaskView, TaskViews
from app.http.routing import console_router
from app.kit.clock import now
from app.kit.identity.access import Ownership, Permission, Scope, Visible, require, scope_of
from app.kit.rollout import Rollout
from app.kit.settings import Settings
from app.ops.diagnostics.monitor import Concern, Monitor
from app.ops.status.conditions import Group, TaskCondition
from app.ops.status.task_list import TASKS_A_PAGE, ListedTask, Listing, TaskList, TaskQuery
from app.outputs.notifications.destinations import Destinations
from app.runs.storage.outlines import RunOutline
from app.runs.storage.store import RunStore
from app.senders.event_names import COMMON_EVENTS
from app.senders.provider import Provider

router = console_router()

RUNS_A_CHART = 2000


class Installation(BaseModel):
    providers: dict[str, bool] = Field(description="For each, whether the sender issues the secret.")
    temporal_ui_url: str | None
    temporal_namespace: str


class HealthView(BaseModel):
    concerns: list[Concern]
    dispatched: bool = Field(description="Whether the rollout mode lets the caller's runs start.")


class ProviderChoice(BaseModel):
    issues_secret: bool
    event_in: dict[str, str] | None = Field(description="The `source` and `field` of a filter's condition.")
    events: dict[str, str] = Field(description="The common ones, with labels. The sender may have others.")

    @classmethod
    def of(cls, provider: Provider) -> Self:
        places = [{"source": place.source, "field": place.name} for place in provider.event_in]
        return cls(
            issues_secret=provider.issues_secret,
            event_in=places[0] if places else None,
            events=COMMON_EVENTS.get(provider.name, {}),
        )


class DestinationChoice(BaseModel):
    name: str
    type: str


class Choices(BaseModel):
    """What the task form can offer."""

    providers: dict[str, ProviderChoice]
    destinations: list[DestinationChoice]
    email_domains: list[str]


class TaskRow(BaseModel):
    id: str
    name: str
    conditions: list[TaskCondition]
    runs: list[RunOutline]
    task: TaskView | None = Field(description="Null if it is unreadable.")
    etag: str | None
    problem: str | None = Field(description="Why the task cannot be read, or its schedule cannot be used.")

    @classmethod
    def of(cls, status: ListedTask, views: TaskViews, **more: Any) -> Self:
        task = status.task
        return cls(**vars(status) | {"task": task and views.of(task), "etag": task and task.etag}, **more)


class TaskDetail(TaskRow):
    """With the operator's limits, which apply beside the task's own budget."""

    default_failure_limit: int
    owner_runs_per_day: int | None
    unaccepted: list[Unaccepted] = []
    latest_versions: list[PlaybookRef] = []


class TaskRows(BaseModel):
    rows: list[TaskRow]
    departed: list[TaskRow] = Field(description="Those of `shown` that still exist, but are not among the rows.")
    total: int

    @classmethod
    def of(cls, listing: Listing, views: TaskViews, **more: Any) -> Self:
        rows, departed = ([TaskRow.of(each, views) for each in part] for part in (listing.rows, listing.departed))
        return cls(rows=rows, departed=departed, total=listing.total, **more)


class TaskPage(TaskRows):
    page: int
    page_size: int = TASKS_A_PAGE


class TaskSummary(TaskRows):
    counts: dict[Group, int]
    unlisted: dict[Group, int] = Field(description="How many of each group are not among the rows.")


class RecentRuns(BaseModel):
    runs: list[RunOutline]
    complete: bool


class MarkdownText(BaseModel):
    text: str


class RenderedMarkdown(BaseModel):
    html: str | None = Field(description="Null for a text that is too large to render. It is shown as it is.")


@router.get("/installation")
async def describe_installation(_: CurrentCaller, settings: Part[Settings], providers: Part[Providers]) -> Installation:
    return Installation(
        providers={name: provider.issues_secret for name, provider in providers.items()},
        temporal_ui_url=settings.temporal_ui_url,
        temporal_namespace=settings.temporal_namespace,
    )


@router.get("/choices")
async def list_choices(
    caller: CurrentCaller,
    providers: Part[Providers],
    destinations: Part[Destinations],
    owner: Annotated[str | None, Query(max_length=320, description="Of the task, if not the caller.")] = None,
) -> Choices:
    require(caller, Permission.VIEW, Ownership(owner := owner or caller.email))
    open_ones = await destinations.open_to(owner)
    return Choices(
        providers={name: ProviderChoice.of(provider) for name, provider in providers.items()},
        destinations=[DestinationChoice(name=name, type=each.type) for name, each in open_ones.items()],
        email_domains=sorted(destinations.email_domains),
    )


@router.get("/health")
async def check_health(caller: CurrentCaller, monitor: Part[Monitor], rollout: Part[Rollout]) -> HealthView:
    """Every open page asks now and then, so unlike the diagnostics it calls no agent."""
    health = await monitor.snapshot(scope_of(caller))
    return HealthView(concerns=health.concerns, dispatched=rollout.dispatches(caller.email.lower()))


@router.get("/overview")
async def summarise_tasks(
    caller: CurrentCaller, task_list: Part[TaskList], views: Part[TaskViews], shown: str = ""
) -> TaskSummary:
    listing, groups = await task_list.summary(scope_of(caller), shown)
    counts = {group: len(ids) for group, ids in groups.items()}
    unlisted = {group: len({*ids} - {row.id for row in listing.rows}) for group, ids in groups.items()}
    return TaskSummary.of(listing, views, counts=counts, unlisted=unlisted)


@router.get("/tasks")
async def page_tasks(
    asked: Annotated[TaskQuery, Query()], caller: CurrentCaller, task_list: Part[TaskList], views: Part[TaskViews]
) -> TaskPage:
    listing, page = await task_list.page(scope_of(caller, mine=not asked.everyone, team=asked.team), asked)
    return TaskPage.of(listing, views, page=page)


@router.get("/tasks/{task_id}")
async def describe_task(
    task_id: str,
    caller: CurrentCaller,
    tasks: Part[TaskStore],
    task_list: Part[TaskList],
    playbooks: Part[Library],
    views: Part[TaskViews],
    settings: Part[Settings],
) -> TaskDetail:
    stored = await tasks.permitted(task_id, caller)
    return TaskDetail.of(
        await task_list.one(Scope(stored.owner_id) if stored.owner_id else None, task_id),
        views,
        **vars(await playbooks.on_offer(stored.task)) if stored.task else {},
        default_failure_limit=settings.budget_max_consecutive_failures,
        owner_runs_per_day=settings.budget_max_runs_per_day_per_owner,
    )


@router.get("/activity")
async def recent_activity(
    caller: CurrentCaller,
    tasks: Part[TaskStore],
    runs: Part[RunStore],
    hours: Annotated[int, Query(ge=1, le=31 * 24)] = 24,
    task_id: str | None = None,
) -> RecentRuns:
    """The newest runs of the period, as many as a chart is drawn from."""
    if task_id:
        await tasks.permitted(task_id, caller)
    visible = Visible(None, frozenset([task_id])) if task_id else await tasks.visible(scope_of(caller))
    found = await runs.outlines.newest(now() - timedelta(hours=hours), RUNS_A_CHART, visible)
    return RecentRuns(runs=found, complete=len(found) < RUNS_A_CHART)


@router.post("/markdown")
async def render(given: MarkdownText, _: CurrentCaller) -> RenderedMarkdown:
    return RenderedMarkdown(html=await asyncio.to_thread(render_markdown, given.text))
