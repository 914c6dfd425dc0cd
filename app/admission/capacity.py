"""The limits on pending work, derived from the runs in line, so that no crash can leave a counter wrong.

Counting for every delivery would be slow. Instead a process may add a tenth of each limit on the strength of one
count, and so each further replica can overshoot a limit by at most that tenth, or by one delivery.
"""

from collections import Counter, defaultdict
from collections.abc import Set
from dataclasses import dataclass
from typing import NamedTuple

from app.errors import OverCapacity
from app.runs.models import Run
from app.runs.store import IN_LINE, PENDING_INDEX
from app.settings import Settings
from app.storage.mongo import Database, Document

ALLOWANCE_DIVISOR = 10


class Budget(NamedTuple):
    what: str
    limit: int
    # Whose it is: an owner's, a task's, or with neither the service's.
    workspace: str | None = None
    task_id: str | None = None


@dataclass(frozen=True)
class PendingLimits:
    per_task: int
    per_owner: int
    overall: int
    overall_bytes: int

    @classmethod
    def of(cls, settings: Settings) -> "PendingLimits":
        return cls(
            settings.webhook_max_pending_per_task,
            settings.webhook_max_pending_per_owner,
            settings.webhook_max_pending_global,
            settings.webhook_max_pending_payload_bytes_global,
        )

    def charges(self, task_id: str, workspace: str, runs: int, size: int | None) -> dict[Budget, int]:
        """What `runs` runs of `size` bytes in all take. Runs that are not deliveries have a budget of their own."""
        if size is None:
            return {Budget("The task has too many runs waiting", self.per_task, task_id=task_id): runs}
        return {
            Budget("The task has too many deliveries waiting", self.per_task, task_id=task_id): runs,
            Budget("The task's owner has too many deliveries waiting", self.per_owner, workspace): runs,
            Budget("The service has too many deliveries waiting", self.overall): runs,
            Budget("The task's owner has too many bytes waiting", self.overall_bytes // 2, workspace): size,
            Budget("The service has too many bytes waiting", self.overall_bytes): size,
        }


class Capacity:
    def __init__(self, database: Database, limits: PendingLimits) -> None:
        self._runs = database.runs
        self._limits = limits
        self._counted: Counter[Budget] | None = None
        self._added: Counter[Budget] = Counter()

    def take(self, run: Run, just_counted: Set[Budget]) -> set[Budget]:
        """Takes room for the run, or returns the budgets that must be counted first. Raises OverCapacity."""
        charges = self._limits.charges(run.task_id, run.workspace, 1, run.metered_bytes)
        if self._counted is None:
            return set(charges)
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

    async def recount(self, budgets: Set[Budget]) -> None:
        """Reads no more of the lines than these budgets cover, so a busy task costs the same however many wait."""
        if self._counted is None or not all(budget.workspace or budget.task_id for budget in budgets):
            self._counted, self._added = await self._count({}), Counter()
            return
        for field in ("workspace", "task_id"):
            if holders := {budget: holder for budget in budgets if (holder := getattr(budget, field))}:
                counted = await self._count({field: {"$in": list(holders.values())}})
                for budget in holders:
                    self._counted[budget], self._added[budget] = counted[budget], 0

    async def _count(self, whose: Document) -> Counter[Budget]:
        # From the index alone, and summed here: `$group` takes MongoDB three times as long.
        fields = {"_id": False, "task_id": True, "workspace": True, "metered_bytes": True}
        entries = await self._runs.find(IN_LINE | whose, fields, hint=PENDING_INDEX, batch_size=100_000).to_list(None)
        sizes: defaultdict[tuple[str, str, bool], list[int]] = defaultdict(list)
        for entry in entries:
            size = entry.get("metered_bytes")
            sizes[entry["task_id"], entry["workspace"], size is not None].append(size or 0)
        counted: Counter[Budget] = Counter()
        for (task_id, workspace, metered), each in sizes.items():
            counted.update(self._limits.charges(task_id, workspace, len(each), sum(each) if metered else None))
        return counted
