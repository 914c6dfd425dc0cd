"""The tasks that do no work, or turn work away, though nobody asked them to."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from cachetools import TTLCache

from app.definitions.tasks.documents import StoredTask
from app.definitions.tasks.filters import TaskFilter
from app.definitions.tasks.schedule_policy import SchedulePolicy
from app.definitions.tasks.store import TaskStore
from app.definitions.tasks.triggers import TimedTrigger
from app.kit.concurrency.batching import SingleFlight
from app.kit.identity.access import Scope
from app.runs.admission.capacity import Capacity
from app.triggers.deliveries.history import DeliveryHistory

Cause = Literal["failures", "budget", "full", "needs_replay", "blocked", "unreadable"]
Stuck = dict[Cause, list[str]]  # ids, in order

PASSES_PER_SCAN = 3  # of the reconciler


@dataclass
class StuckTasks:
    tasks: TaskStore
    capacity: Capacity
    deliveries: DeliveryHistory
    schedules: SchedulePolicy
    reconcile_seconds: float

    def __post_init__(self) -> None:
        self._latest: TTLCache[None, list[object]] = TTLCache(maxsize=1, ttl=PASSES_PER_SCAN * self.reconcile_seconds)
        self._scans: SingleFlight[None, list[object]] = SingleFlight()

    async def of(self, scope: Scope | None, ids: Collection[str] | None = None) -> Stuck:
        """With `ids`, which must be of the scope's tasks, the answer holds only for those."""
        which = TaskFilter(scope=scope) if ids is None else TaskFilter(ids=ids)
        enabled = replace(which, enabled=True)
        failures, budget, full, refused, broken = await asyncio.gather(
            self.tasks.ids(replace(enabled, pause_causes=["failures"])),
            self.tasks.ids(replace(enabled, pause_causes=["budget"])),
            self._full(scope),
            self.deliveries.awaiting_replay(),
            self._broken(scope) if ids is None else self._broken_among(which),
        )
        return {
            "failures": sorted(failures),
            "budget": sorted(budget),
            "full": sorted(full),
            "needs_replay": sorted(await self.tasks.ids(replace(enabled, ids=refused))) if refused else [],
            "blocked": [stored.id for stored in broken if stored.task],
            "unreadable": [stored.id for stored in broken if not stored.task],
        }

    async def _full(self, scope: Scope | None) -> set[str]:
        """The queues go by owner, so a team's tasks are picked out of everyone's."""
        full = await self.capacity.full_tasks(
            scope.owner.lower() if scope and scope.owner and not scope.teams else None
        )
        return await self.tasks.ids(TaskFilter(scope=scope, ids=full)) if full and scope else full

    async def _broken(self, scope: Scope | None) -> list[StoredTask]:
        """All tasks are read only now and then. Those that were broken are read again, so a repair shows at once."""
        if (suspects := self._latest.get(None)) is None:
            suspects = await self._scans.run(None, self._scan)
        return await self._broken_among(TaskFilter(scope=scope, ids=suspects)) if suspects else []

    async def _scan(self) -> list[object]:
        ids = self._latest[None] = [stored.stored_id for stored in await self._broken_among(TaskFilter())]
        return ids

    async def _broken_among(self, which: TaskFilter) -> list[StoredTask]:
        return [stored async for stored in self.tasks.all_stored(which) if self._is_broken(stored)]

    def _is_broken(self, stored: StoredTask) -> bool:
        """It cannot be read, or it should fire but its schedule is not allowed, as when the minimum gap has risen."""
        if (task := stored.task) is None:
            return True
        should_fire = self.schedules.enabled and task.enabled and isinstance(task.trigger, TimedTrigger)
        return should_fire and self.schedules.in_force(task) is None
