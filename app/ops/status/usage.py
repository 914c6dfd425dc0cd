"""What was spent on models in a period, as far as the caller may see."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date

from pydantic import BaseModel, Field

from app.agents.usage import Usage
from app.definitions.tasks.store import TaskStore
from app.kit.errors import NotFound
from app.kit.identity.access import Permission, Scope, require_member, scope_of
from app.kit.identity.caller import Caller
from app.runs.ledger import Dimension, Ledger, Subtotal, UsageQuery


class TaskUsage(Usage, frozen=True):
    task_id: str
    task_name: str = Field(description="At its last call. The task may have been deleted since.")


class OwnerUsage(Usage, frozen=True):
    owner_id: str | None = Field(description="Who owned the task when the calls were made.")


class AgentUsage(Usage, frozen=True):
    agent: str


class DayUsage(Usage, frozen=True):
    day: date = Field(description="In UTC.")


class UsageReport(BaseModel):
    """Each list adds up to `total`. Days are in order, and the others begin with what cost most."""

    since: date
    until: date
    total: Usage
    by_task: list[TaskUsage]
    by_owner: list[OwnerUsage]
    by_agent: list[AgentUsage]
    by_day: list[DayUsage] = Field(description="Days without a call are left out.")


@dataclass(frozen=True)
class UsageReports:
    ledger: Ledger
    tasks: TaskStore

    async def of(self, query: UsageQuery, caller: Caller, team: str | None) -> UsageReport:
        query = await self._narrowed(query, caller, team)
        found = await self.ledger.subtotals(query, ["task_id", "owner_id", "agent"], ["day"])
        spenders, days = ([each for each in found if dimension in each.key] for dimension in ("task_id", "day"))
        names = {each.key["task_id"]: each.task_name for each in spenders}
        return UsageReport(
            since=query.since,
            until=query.until,
            total=Usage.total(each.usage for each in spenders),
            by_task=[TaskUsage(task_id=key, task_name=names[key], **vars(u)) for key, u in _by("task_id", spenders)],
            by_owner=[OwnerUsage(owner_id=key, **vars(usage)) for key, usage in _by("owner_id", spenders)],
            by_agent=[AgentUsage(agent=key, **vars(usage)) for key, usage in _by("agent", spenders)],
            by_day=[DayUsage(day=each.key["day"], **vars(each.usage)) for each in days],
        )

    async def _narrowed(self, query: UsageQuery, caller: Caller, team: str | None) -> UsageQuery:
        if team:
            require_member(caller, team)
            return replace(query, visible=await self.tasks.visible(Scope(teams=frozenset([team]))))
        if query.task_id:
            with suppress(NotFound):  # the usage of a deleted task is still its owner's
                await self.tasks.permitted(query.task_id, caller, Permission.VIEW)
                return query  # all that counts against its caps, whoever owned it then
        return replace(query, visible=await self.tasks.visible(scope_of(caller)))


def _by(dimension: Dimension, subtotals: Iterable[Subtotal]) -> list[tuple[str, Usage]]:
    groups = defaultdict(list)
    for each in subtotals:
        groups[each.key[dimension]].append(each.usage)
    totals = [(key, Usage.total(group)) for key, group in groups.items()]
    return sorted(totals, key=lambda pair: (-pair[1].known_cost, -pair[1].input_tokens, pair[0] or ""))
