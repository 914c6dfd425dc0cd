"""The requests and replies of the console's own routes."""

from typing import Any, Self

from pydantic import BaseModel, Field

from app.http.schemas.tasks import TaskView, TaskViews
from app.ops.diagnostics.monitor import Concern
from app.ops.status.conditions import Group, TaskCondition
from app.ops.status.task_list import TASKS_A_PAGE, ListedTask, Listing
from app.runs.storage.outlines import RunOutline
from app.senders.event_names import event_names
from app.senders.provider import Provider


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
        names = event_names(provider)
        return cls(
            issues_secret=provider.issues_secret,
            event_in=names.model_dump(include={"source", "field"}) if names else None,
            events=names.common if names else {},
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
