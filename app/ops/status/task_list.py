"""Tasks as the console lists them."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from pydantic import BaseModel, Field

from app.cron.timetable import InvalidSchedule
from app.definitions.tasks.documents import StoredTask, UnreadableTask
from app.definitions.tasks.filters import TaskFilter
from app.definitions.tasks.models import Task
from app.definitions.tasks.schedule_policy import SchedulePolicy
from app.definitions.tasks.store import TaskStore, no_such_task
from app.kit.identity.access import Scope
from app.ops.status.conditions import GROUPS, Group, TaskCondition, TaskConditions
from app.runs.storage.outlines import RunOutline
from app.runs.storage.store import RunStore

TASKS_A_PAGE = 50
RUNS_A_ROW = 10
NAMED_A_GROUP = 10

Conditions = Mapping[str, list[TaskCondition]]


class TaskQuery(BaseModel):
    search: str = Field("", max_length=200, pattern=r"^[^\x00]*$")
    show: Group | None = None
    sort: Literal["agent", "name"] | Group = Field("agent", description="A group comes first, and then the rest.")
    page: int = Field(0, ge=0, le=10**6)
    everyone: bool = False
    team: str = Field("", max_length=200)
    shown: str = Field("", description="The ids on the screen, joined by slashes.")


@dataclass
class ListedTask:
    id: str
    name: str
    conditions: list[TaskCondition]
    runs: list[RunOutline]
    task: Task | None = None  # None if it is unreadable
    problem: str | None = None


@dataclass(frozen=True)
class Listing:
    rows: list[ListedTask]
    departed: list[ListedTask]
    total: int


@dataclass(frozen=True)
class TaskList:
    tasks: TaskStore
    runs: RunStore
    conditions: TaskConditions
    schedule_policy: SchedulePolicy

    async def page(self, scope: Scope | None, asked: TaskQuery) -> tuple[Listing, int]:
        """With the number of the page: the one asked for, or else the last."""
        ids = await self._ids(scope, asked.search, by_name=asked.sort != "agent")
        conditions: Conditions = {}
        if asked.show or asked.sort in GROUPS:
            conditions = await self.conditions.of(scope, ids)
        if asked.show:
            ids = _members(asked.show, conditions)
        if asked.sort in GROUPS:
            ids = _gravest_first(asked.sort, ids, conditions)
        page = min(asked.page, max(0, len(ids) - 1) // TASKS_A_PAGE)
        on_page = ids[page * TASKS_A_PAGE :][:TASKS_A_PAGE]
        return await self._listing(scope, on_page, asked.shown, conditions, len(ids)), page

    async def summary(self, scope: Scope | None, shown: str) -> tuple[Listing, dict[Group, list[str]]]:
        """The gravest tasks that need attention, then the first that are paused, with the ids in each group."""
        conditions = await self.conditions.of(scope, await self._ids(scope, "", by_name=True))
        groups = {group: _members(group, conditions) for group in GROUPS}
        gravest = _gravest_first("attention", groups["attention"], conditions)[:NAMED_A_GROUP]
        paused = [task_id for task_id in groups["paused"] if task_id not in gravest][:NAMED_A_GROUP]
        return await self._listing(scope, gravest + paused, shown, conditions, len(conditions)), groups

    async def one(self, scope: Scope | None, task_id: str) -> ListedTask:
        if rows := await self._rows(scope, [task_id], {}):
            return rows[0]
        raise no_such_task()

    async def _listing(self, scope: Scope | None, ids: list[str], shown: str, known: Conditions, total: int) -> Listing:
        rows = await self._rows(scope, [*ids, *shown.split("/")[:TASKS_A_PAGE]], known)
        return Listing([row for row in rows if row.id in ids], [row for row in rows if row.id not in ids], total)

    async def _rows(self, scope: Scope | None, ids: Sequence[str], known: Conditions) -> list[ListedTask]:
        """In this order. The conditions that are `known` are not looked up again."""
        ids = list(dict.fromkeys(ids))
        tasks = {stored.id: stored async for stored in self.tasks.all_stored(TaskFilter(scope=scope, ids=ids))}
        runs, looked_up = await asyncio.gather(
            self.runs.outlines.newest_of_each(list(tasks), RUNS_A_ROW),
            self.conditions.of(scope, [each for each in tasks if each not in known]),
        )
        conditions = {**known, **looked_up}
        return [self._row(tasks[each], conditions[each], runs.get(each, [])) for each in ids if each in tasks]

    def _row(self, stored: StoredTask, conditions: list[TaskCondition], runs: list[RunOutline]) -> ListedTask:
        row = ListedTask(stored.id, stored.name, conditions, runs)
        try:
            row.task = stored.read()
            self.schedule_policy.checked(row.task)
        except UnreadableTask as refusal:
            row.conditions, row.problem = ["unreadable"], str(refusal)
        except InvalidSchedule as error:
            row.problem = f"The schedule cannot be used: {error}."
        return row

    async def _ids(self, scope: Scope | None, search: str, *, by_name: bool) -> list[str]:
        names = await self.tasks.names(TaskFilter(scope=scope, text=search))
        return sorted(names, key=lambda task_id: names[task_id].casefold()) if by_name else list(names)


def _members(group: Group, conditions: Conditions) -> list[str]:
    return [task_id for task_id, its in conditions.items() if GROUPS[group](its)]


def _gravest_first(group: Group, ids: list[str], conditions: Conditions) -> list[str]:
    """The group's members by their gravest condition, and then the rest as they were."""
    order, is_member = get_args(TaskCondition), GROUPS[group]
    return sorted(ids, key=lambda each: order.index(conditions[each][0]) if is_member(conditions[each]) else len(order))
