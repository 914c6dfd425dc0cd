"""The limits on pending runs. What is pending is counted from the queues, so no crash can leave a counter wrong.

Counting for every delivery would be slow, so after a count a process may add a tenth of a limit without counting
again. Each further replica can therefore overshoot a limit by that tenth, or by one delivery.

A held task's queue can stay full for days. So that it takes no room from other tasks, it is left out of its owner's
and the service's limits, and is bounded by much higher ones.
"""

import asyncio
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal, NamedTuple

from app.definitions.tasks.filters import TaskFilter
from app.definitions.tasks.store import TaskStore
from app.kit.clock import now
from app.kit.errors import OverCapacity
from app.kit.rollout import Rollout
from app.kit.settings import Settings
from app.runs.models import Run
from app.runs.storage.queue import Load, QueueStore

ALLOWANCE_DIVISOR = 10
HELD_FACTOR = 10  # how many times higher the limits for held tasks are
BEHIND_AFTER = timedelta(minutes=5)
SUBJECTS = {"task": "The task", "owner": "The task's owner", "service": "The service"}


class Quota(NamedTuple):
    """One limit, for one holder."""

    scope: Literal["task", "owner", "service"]
    holder: str
    unit: Literal["runs", "deliveries", "bytes"]
    limit: int
    for_held: bool = False  # it counts every task's deliveries, but refuses only a held task's

    def binds(self, *, held: bool) -> bool:
        return self.scope == "task" or self.for_held == held

    def refusal(self) -> OverCapacity:
        limit = f"the limit {'for held tasks ' * self.for_held}is {self.limit}"
        return OverCapacity(f"{SUBJECTS[self.scope]} has too many {self.unit} waiting ({limit}). Try again shortly.")


@dataclass(frozen=True)
class PendingLimits:
    settings: Settings

    def charges(self, load: Load) -> dict[Quota, int]:
        task_id, workspace, runs, size = load
        per_task, per_owner = self.settings.webhook_max_pending_per_task, self.settings.webhook_max_pending_per_owner
        overall = self.settings.webhook_max_pending_global
        overall_bytes = self.settings.webhook_max_pending_payload_bytes_global
        if size is None:
            return {Quota("task", task_id, "runs", per_task): runs}
        charges = {Quota("task", task_id, "deliveries", per_task): runs}
        for for_held, factor in ((False, 1), (True, HELD_FACTOR)):
            charges[Quota("owner", workspace, "deliveries", per_owner * factor, for_held)] = runs
            charges[Quota("service", "", "deliveries", overall * factor, for_held)] = runs
            charges[Quota("owner", workspace, "bytes", overall_bytes // 2 * factor, for_held)] = size
            charges[Quota("service", "", "bytes", overall_bytes * factor, for_held)] = size
        return charges | {Quota("task", task_id, "bytes", overall_bytes // 2): size}

    def usage(self, loads: Iterable[Load], held: Set[str] = frozenset()) -> Counter[Quota]:
        used: Counter[Quota] = Counter()
        for load in loads:
            for quota, amount in self.charges(load).items():
                if quota.for_held or quota.binds(held=load.task_id in held):
                    used[quota] += amount
        # An owner is over their limit when held tasks are let go. The excess must not take other owners' room.
        over = [owner for owner, amount in used.items() if owner.scope == "owner" and amount > owner.limit]
        for service in [quota for quota in used if quota.scope == "service"]:
            alike = [owner for owner in over if (owner.unit, owner.for_held) == (service.unit, service.for_held)]
            used[service] -= sum(used[owner] - owner.limit for owner in alike)
        return used


class Capacity:
    def __init__(self, queue: QueueStore, tasks: TaskStore, settings: Settings, rollout: Rollout) -> None:
        self._queue = queue
        self._tasks = tasks
        self._limits = PendingLimits(settings)
        self._rollout = rollout
        self._counted: Counter[Quota] | None = None
        self._added: Counter[Quota] = Counter()
        self._held: set[str] = set()  # as far as the last count had to find out

    def take(self, run: Run, just_counted: Set[Quota]) -> set[Quota]:
        """Takes room for the run, or returns the quotas that must be counted first. Raises OverCapacity."""
        charges = self._limits.charges(_load_of(run))
        if self._counted is None:
            return set(charges)
        # Only a fresh count says whether the task is held. Without one, it needs room either way.
        held = run.task_id in self._held
        charges = {
            each: amount for each, amount in charges.items() if each not in just_counted or each.binds(held=held)
        }
        in_doubt = set()
        for quota, amount in charges.items():
            room, allowance = quota.limit - self._counted[quota], quota.limit // ALLOWANCE_DIVISOR
            if quota in just_counted:
                if amount > room:
                    raise quota.refusal()
                allowance = max(allowance, amount)
            if self._added[quota] + amount > min(allowance, room):
                in_doubt.add(quota)
        if not in_doubt:
            self._added.update(charges)
        return in_doubt

    async def recount(self, quotas: Set[Quota], arriving: Sequence[Run]) -> None:
        """Reads only the queues that these quotas cover, so that a busy task's cost does not depend on the others."""
        self._held = set()
        if self._counted is None or any(quota.scope == "service" for quota in quotas):
            self._counted, self._added = await self._usage(await self._queue.loads(), quotas, arriving), Counter()
            return
        for scope, holders in (("owner", "workspaces"), ("task", "task_ids")):
            if theirs := {quota for quota in quotas if quota.scope == scope}:
                loads = await self._queue.loads(**{holders: {quota.holder for quota in theirs}})
                used = await self._usage(loads, theirs, arriving)
                for quota in theirs:
                    self._counted[quota], self._added[quota] = used[quota], 0

    async def full_tasks(self, workspace: str | None) -> set[str]:
        """Those whose own limits would refuse another run like the ones that they have."""
        loads = await self._queue.loads(workspaces=None if workspace is None else [workspace])
        one_more = [load._replace(runs=1, size=load.size and load.size // load.runs) for load in loads]
        usage = self._limits.usage([*loads, *one_more])
        return {quota.holder for quota, used in usage.items() if quota.scope == "task" and used > quota.limit}

    async def _usage(self, loads: list[Load], quotas: Set[Quota], arriving: Sequence[Run]) -> Counter[Quota]:
        """Finding the held tasks takes two more queries, which are not needed while there is room for everyone."""
        asked = [_load_of(run) for run in arriving]
        used, wanted = self._limits.usage(loads), self._limits.usage(asked)
        if all(used[quota] + wanted[quota] <= quota.limit for quota in quotas if quota.scope != "task"):
            return used
        self._held = await self._held_among([*loads, *asked])
        return self._limits.usage(loads, self._held)

    async def _held_among(self, loads: Sequence[Load]) -> set[str]:
        """The tasks that wait for something other than a worker: the rollout, a pause, a person, a timer, an agent."""
        ids = {load.task_id for load in loads}
        waiting, paused = await asyncio.gather(
            self._queue.waiting_tasks(ids, behind=now() - BEHIND_AFTER),
            self._tasks.ids(TaskFilter(ids=ids, paused=True)),
        )
        return waiting | paused | {load.task_id for load in loads if not self._rollout.dispatches(load.workspace)}


def _load_of(run: Run) -> Load:
    return Load(run.task_id, run.workspace, 1, run.origin.metered_bytes)
