"""The limits on pending work, derived from the runs in line, so that no crash can leave a counter wrong.

Counting for every delivery would be slow. Instead a process may add a tenth of each limit on the strength of one
count, and so each further replica can overshoot a limit by at most that tenth, or by one delivery.

A line that is held can stay full for days, so it counts against its own task only.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple, Self

from app.kit.clock import now
from app.kit.errors import OverCapacity
from app.kit.rollout import Rollout
from app.kit.settings import Settings
from app.kit.storage.mongo import Database, Document
from app.runs.models import Run, State
from app.runs.storage.indexes import IN_QUEUE, PENDING_INDEX, QUEUE_INDEX

ALLOWANCE_DIVISOR = 10


class Budget(NamedTuple):
    what: str
    limit: int
    # Whose it is: an owner's, a task's, or with neither the service's.
    workspace: str | None = None
    task_id: str | None = None

    @property
    def shared(self) -> bool:
        return self.task_id is None


class Load(NamedTuple):
    """Some of one task's runs, and their bytes in all. Runs that are not deliveries have no size."""

    task_id: str
    workspace: str
    runs: int
    size: int | None

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls(run.task_id, run.workspace, 1, run.origin.metered_bytes)


@dataclass(frozen=True)
class PendingLimits:
    per_task: int
    per_owner: int
    overall: int
    overall_bytes: int
    rollout: Rollout

    @classmethod
    def of(cls, settings: Settings) -> "PendingLimits":
        return cls(
            settings.webhook_max_pending_per_task,
            settings.webhook_max_pending_per_owner,
            settings.webhook_max_pending_global,
            settings.webhook_max_pending_payload_bytes_global,
            Rollout.of(settings),
        )

    def charges(self, load: Load) -> dict[Budget, int]:
        """Runs that are not deliveries have a budget of their own."""
        task_id, workspace, runs, size = load
        if size is None:
            return {Budget("The task has too many runs waiting", self.per_task, task_id=task_id): runs}
        return {
            Budget("The task has too many deliveries waiting", self.per_task, task_id=task_id): runs,
            Budget("The task's owner has too many deliveries waiting", self.per_owner, workspace): runs,
            Budget("The service has too many deliveries waiting", self.overall): runs,
            Budget("The task's owner has too many bytes waiting", self.overall_bytes // 2, workspace): size,
            Budget("The service has too many bytes waiting", self.overall_bytes): size,
            Budget("The task has too many bytes waiting", self.overall_bytes // 2, task_id=task_id): size,
        }

    def total(self, loads: Iterable[Load], held: Set[str] = frozenset()) -> Counter[Budget]:
        total: Counter[Budget] = Counter()
        for load in loads:
            for budget, amount in self.charges(load).items():
                if not (budget.shared and load.task_id in held):
                    total[budget] += amount
        return total


class Capacity:
    def __init__(self, database: Database, limits: PendingLimits) -> None:
        self._runs = database.runs
        self._tasks = database.tasks
        self._limits = limits
        self._counted: Counter[Budget] | None = None
        self._added: Counter[Budget] = Counter()
        self._held: set[str] = set()  # the tasks that the last count left out of the shared budgets

    def take(self, run: Run, just_counted: Set[Budget]) -> set[Budget]:
        """Takes room for the run, or returns the budgets that must be counted first. Raises OverCapacity."""
        charges = self._limits.charges(Load.of(run))
        if self._counted is None:
            return set(charges)
        if run.task_id in self._held:
            charges = {each: amount for each, amount in charges.items() if not (each.shared and each in just_counted)}
        in_doubt = set()
        for budget, amount in charges.items():
            room, allowance = budget.limit - self._counted[budget], budget.limit // ALLOWANCE_DIVISOR
            if budget in just_counted:
                if amount > room:
                    raise OverCapacity(f"{budget.what} (the limit is {budget.limit}). Try again shortly.")
                allowance = max(allowance, amount)
            if self._added[budget] + amount > min(allowance, room):
                in_doubt.add(budget)
        if not in_doubt:
            self._added.update(charges)
        return in_doubt

    async def recount(self, budgets: Set[Budget], arriving: Sequence[Run]) -> None:
        """Reads no more of the lines than these budgets cover, so a busy task costs the same however many wait."""
        self._held = set()
        if self._counted is None or not all(budget.workspace or budget.task_id for budget in budgets):
            self._counted, self._added = await self._count({}, budgets, arriving), Counter()
            return
        for field in ("workspace", "task_id"):
            if holders := {budget: holder for budget in budgets if (holder := getattr(budget, field))}:
                counted = await self._count({field: {"$in": list(holders.values())}}, holders.keys(), arriving)
                for budget in holders:
                    self._counted[budget], self._added[budget] = counted[budget], 0

    async def full_tasks(self, workspace: str | None = None) -> set[str]:
        """Those whose own limits would refuse another run like the ones that they have."""
        loads = await self._loads({} if workspace is None else {"workspace": workspace})
        one_more = [load._replace(runs=1, size=load.size and load.size // load.runs) for load in loads]
        total = self._limits.total([*loads, *one_more])
        return {budget.task_id for budget, used in total.items() if budget.task_id and used > budget.limit}

    async def _count(self, whose: Document, budgets: Set[Budget], arriving: Sequence[Run]) -> Counter[Budget]:
        """Finding the held lines takes two more queries, which are spared while there is room even with them."""
        loads, asked = await self._loads(whose), [Load.of(run) for run in arriving]
        counted, wanted = self._limits.total(loads), self._limits.total(asked)
        if all(counted[budget] + wanted[budget] <= budget.limit for budget in budgets if budget.shared):
            return counted
        self._held = await self._held_among([*loads, *asked])
        return self._limits.total(loads, self._held)

    async def _loads(self, whose: Document) -> list[Load]:
        # From the index alone, and summed here: `$group` takes MongoDB three times as long.
        fields = {"_id": False, "task_id": True, "workspace": True, "metered_bytes": True}
        entries = await self._runs.find(IN_QUEUE | whose, fields, hint=PENDING_INDEX, batch_size=100_000).to_list(None)
        sizes: defaultdict[tuple[str, str, bool], list[int]] = defaultdict(list)
        for entry in entries:
            size = entry.get("metered_bytes")
            sizes[entry["task_id"], entry["workspace"], size is not None].append(size or 0)
        return [
            Load(task_id, workspace, len(each), sum(each) if metered else None)
            for (task_id, workspace, metered), each in sizes.items()
        ]

    async def _held_among(self, loads: Sequence[Load]) -> set[str]:
        """The tasks that wait for something other than a worker: the rollout, a pause's end, a person or a timer."""
        ids = {"$in": list({load.task_id for load in loads})}
        waits = [{"state": State.WAITING_APPROVAL}, {"not_before": {"$gt": now()}}]
        found = self._runs.find(IN_QUEUE | {"task_id": ids, "$or": waits}, ["task_id"], hint=QUEUE_INDEX)
        waiting, paused = await asyncio.gather(
            found.to_list(None), self._tasks.distinct("_id", {"_id": ids, "paused": {"$ne": None}})
        )
        undispatched = (load.task_id for load in loads if not self._limits.rollout.dispatches(load.workspace))
        return {*undispatched, *paused, *(run["task_id"] for run in waiting)}
