"""The limits on pending work, derived from the runs in line, so that no crash can leave a counter wrong.

Counting for every delivery would be slow. Instead a process may add a tenth of each limit on the strength of one
count, and so each further replica can overshoot a limit by at most that tenth, or by one delivery.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from app.errors import OverCapacity
from app.runs.models import Run
from app.runs.store import IN_LINE, LINE_INDEX
from app.settings import Settings
from app.storage.mongo import Database

ALLOWANCE_DIVISOR = 10


class Budget(NamedTuple):
    what: str
    holder: str
    limit: int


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
            return {Budget("The task has too many runs waiting", task_id, self.per_task): runs}
        return {
            Budget("The task has too many deliveries waiting", task_id, self.per_task): runs,
            Budget("The task's owner has too many deliveries waiting", workspace, self.per_owner): runs,
            Budget("The service has too many deliveries waiting", "", self.overall): runs,
            Budget("The task's owner has too many bytes waiting", workspace, self.overall_bytes // 2): size,
            Budget("The service has too many bytes waiting", "", self.overall_bytes): size,
        }


class Capacity:
    def __init__(self, database: Database, limits: PendingLimits) -> None:
        self._runs = database.runs
        self._limits = limits
        self._counted: Counter[Budget] | None = None
        self._added: Counter[Budget] = Counter()

    async def recount(self) -> None:
        # From the index alone, and summed here: `$group` takes MongoDB over twice as long.
        fields = ["task_id", "workspace", "metered_bytes"]
        entries = await self._runs.find(IN_LINE, fields, hint=LINE_INDEX, batch_size=100_000).to_list(None)
        sizes: defaultdict[tuple[str, str, bool], list[int]] = defaultdict(list)
        # A run that changes state during the scan moves in the index, and can be met twice.
        for entry in {each["_id"]: each for each in entries}.values():
            size = entry.get("metered_bytes")
            sizes[entry["task_id"], entry["workspace"], size is not None].append(size or 0)
        counted: Counter[Budget] = Counter()
        for (task_id, workspace, metered), each in sizes.items():
            counted.update(self._limits.charges(task_id, workspace, len(each), sum(each) if metered else None))
        self._counted, self._added = counted, Counter()

    def take(self, run: Run, *, just_counted: bool) -> bool:
        """True if the run has room, and False if only a new count can tell. Raises OverCapacity if it has none."""
        if self._counted is None:
            return False
        charges = self._limits.charges(run.task_id, run.workspace, 1, run.metered_bytes)
        for budget, amount in charges.items():
            if just_counted and self._counted[budget] + amount > budget.limit:
                raise OverCapacity(f"{budget.what} (the limit is {budget.limit}). Try again shortly.")
        for budget, amount in charges.items():
            added = self._added[budget] + amount
            allowance = max(budget.limit // ALLOWANCE_DIVISOR, amount if just_counted else 0)
            if added > min(allowance, budget.limit - self._counted[budget]):
                return False
        self._added.update(charges)
        return True
