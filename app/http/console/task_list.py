"""Tasks as the console lists them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from pydantic import BaseModel, Field

from app.cron.timetable import InvalidSchedule
from app.definitions.tasks.documents import StoredTask, UnreadableTask
from app.definitions.tasks.filters import TaskFilter
from app.definitions.tasks.schemas import TaskView
from app.http.console.conditions import GROUPS, Condition, Group, conditions_of
from app.http.routes.tasks import task_view
from app.runs.storage.outlines import RunOutline
from app.wiring.services import Services

TASKS_A_PAGE = 50
RUNS_A_ROW = 10
NAMED_A_GROUP = 5

Conditions = Mapping[str, list[Condition]]


class TaskQuery(BaseModel):
    search: str = Field("", max_length=200, pattern=r"^[^\x00]*$")
    show: Group | None = None
    sort: Literal["agent", "name"] | Group = Field("agent", description="A group comes first, and then the rest.")
    page: int = Field(0, ge=0, le=10**6)
    everyone: bool = False
    shown: str = Field("", description="The ids on the screen, joined by slashes.")


class TaskRow(BaseModel):
    id: str
    name: str
    conditions: list[Condition]
    runs: list[RunOutline]
    task: TaskView | None = Field(None, description="Null if it is unreadable.")
    etag: str | None = None
    problem: str | None = Field(None, description="Why the task cannot be read, or its schedule cannot be used.")


class Rows(BaseModel):
    rows: list[TaskRow]
    departed: list[TaskRow] = Field(description="Those of `shown` that still exist, but are not among the rows.")


class TaskPage(Rows):
    total: int
    page: int = Field(description="The one asked for, or else the last.")
    page_size: int = TASKS_A_PAGE


class TaskSummary(Rows):
    """Its rows are the gravest tasks that need attention, and then the first that are paused."""

    total: int
    counts: dict[Group, int]


@dataclass(frozen=True)
class TaskList:
    services: Services
    owner: str | None  # None for everyone's

    async def page(self, asked: TaskQuery) -> TaskPage:
        ids = await self._ids(asked.search, by_name=asked.sort != "agent")
        conditions: Conditions = {}
        if asked.show or asked.sort in GROUPS:
            conditions = await conditions_of(self.services, self.owner, ids)
        if asked.show:
            ids = _members(asked.show, conditions)
        if asked.sort in GROUPS:
            ids = _first(_gravest_first(_members(asked.sort, conditions), conditions), among=ids)
        page = min(asked.page, max(0, len(ids) - 1) // TASKS_A_PAGE)
        on_page = ids[page * TASKS_A_PAGE :][:TASKS_A_PAGE]
        return TaskPage(total=len(ids), page=page, **vars(await self._beside(on_page, asked.shown, conditions)))

    async def summary(self, shown: str) -> TaskSummary:
        conditions = await conditions_of(self.services, self.owner, await self._ids("", by_name=True))
        groups = {group: _members(group, conditions) for group in GROUPS}
        gravest = _gravest_first(groups["attention"], conditions)[:NAMED_A_GROUP]
        paused = [task_id for task_id in groups["paused"] if task_id not in gravest][:NAMED_A_GROUP]
        return TaskSummary(
            total=len(conditions),
            counts={group: len(ids) for group, ids in groups.items()},
            **vars(await self._beside(gravest + paused, shown, conditions)),
        )

    async def _beside(self, ids: list[str], shown: str, known: Conditions) -> Rows:
        rows = await self.rows([*ids, *shown.split("/")[:TASKS_A_PAGE]], known)
        return Rows(rows=[row for row in rows if row.id in ids], departed=[row for row in rows if row.id not in ids])

    async def rows(self, ids: Sequence[str], known: Conditions) -> list[TaskRow]:
        """In this order. The conditions that are `known` are not looked up again."""
        ids = list(dict.fromkeys(ids))
        which = TaskFilter(owner=self.owner or None, ids=ids)
        tasks = {stored.id: stored async for stored in self.services.tasks.all_stored(which)}
        runs = await self.services.runs.outlines.newest_of_each(list(tasks), RUNS_A_ROW)
        if tasks.keys() - known.keys():
            known = await conditions_of(self.services, self.owner, ids)
        return [self._row(tasks[each], known[each], runs.get(each, [])) for each in ids if each in tasks]

    def _row(self, stored: StoredTask, conditions: list[Condition], runs: list[RunOutline]) -> TaskRow:
        row = TaskRow(id=stored.id, name=stored.name, conditions=conditions, runs=runs)
        try:
            task = stored.read()
            row.task, row.etag = task_view(task, self.services), task.etag
            self.services.schedules.checked(task)
        except UnreadableTask as refusal:
            row.conditions, row.problem = ["unreadable"], str(refusal)
        except InvalidSchedule as error:
            row.problem = f"The schedule cannot be used: {error}."
        return row

    async def _ids(self, search: str, *, by_name: bool) -> list[str]:
        names = await self.services.tasks.names(TaskFilter(owner=self.owner or None, text=search))
        return sorted(names, key=lambda task_id: names[task_id].casefold()) if by_name else list(names)


def _members(group: Group, conditions: Conditions) -> list[str]:
    return [task_id for task_id, its in conditions.items() if GROUPS[group](its)]


def _gravest_first(ids: list[str], conditions: Conditions) -> list[str]:
    return sorted(ids, key=lambda task_id: get_args(Condition).index(conditions[task_id][0]))


def _first(leading: list[str], *, among: list[str]) -> list[str]:
    places = {task_id: place for place, task_id in enumerate(leading)}
    return sorted(among, key=lambda task_id: places.get(task_id, len(places)))
