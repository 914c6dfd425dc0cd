"""The runs of comparisons. They have a collection of their own, so no list, queue or count of real runs meets one."""

from collections.abc import Collection
from datetime import datetime, timedelta

from pymongo.errors import DuplicateKeyError

from app.kit.clock import now
from app.kit.storage.mongo import Database, Document, through_outages
from app.runs.models import Lease, Reason, State
from app.runs.storage.counts import RunCounts
from app.runs.storage.documents import lease_fields
from app.runs.storage.indexes import IN_QUEUE, NEWEST_FIRST, SLOT_HOLDERS, RunCollection
from app.runs.storage.store import RunStore

# After a rollback no worker removes the holder that a crash has left, so MongoDB does.
HOLDER_KEPT_FOR = timedelta(hours=1)

_TRIED = [{"state": {"$in": [State.SUCCESS, State.FAILED, State.NEEDS_REVIEW]}}, {"reason": Reason.ALL_STEPS_SKIPPED}]
_REPEATABLE: Document = {
    "$or": _TRIED,
    "parent_run_id": None,
    "trigger": {"$ne": "fallback"},
    "payload_expired": {"$ne": True},
}


def _apart(database: Database) -> Database:
    return database.substituting("autonomous_runs", "autonomous_comparison_runs")


class RerunStore(RunStore):
    """The journal and the items stay where they are, since only their run leads to them."""

    def __init__(self, database: Database) -> None:
        super().__init__(_apart(database))

    async def delete_unfinished(self, run_ids: Collection[str]) -> None:
        await self._runs.delete_many(IN_QUEUE | {"_id": {"$in": list(run_ids)}})

    async def delete(self, task_id: str, run_ids: Collection[str]) -> None:
        await self.journal.delete_runs([task_id], run_ids)
        await self.items.delete_runs([task_id], run_ids)
        await self._runs.delete_many({"_id": {"$in": list(run_ids)}})


class PastRuns(RunCollection):
    async def latest(self, task_id: str, limit: int) -> list[str]:
        """The ids of those that did the task's own work and can be repeated, newest first."""
        found = self._runs.find({"task_id": task_id} | _REPEATABLE, ["_id"], sort=NEWEST_FIRST, limit=limit)
        return [each["_id"] async for each in found]


class CountsWithReruns(RunCounts):
    """For the budgets of comparisons. Those of real runs leave reruns out, so that none takes a real run's place."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._reruns = RunCounts(_apart(database))

    async def of_owner(self, owner: str, limit: int, begun_since: datetime) -> int:
        real = await super().of_owner(owner, limit, begun_since)
        return min(limit, real + await self._reruns.of_owner(owner, limit, begun_since))

    async def of_task(self, task_id: str, limit: int, begun_since: datetime) -> int:
        real = await super().of_task(task_id, limit, begun_since)
        return min(limit, real + await self._reruns.of_task(task_id, limit, begun_since))


class SlotHolders(RunCollection):
    """A unique index on the real runs makes the concurrency limits exact, so a rerun keeps a bare lease among them."""

    async def add(self, lease: Lease) -> str | None:
        """Returns the holder's id, under which the lease is renewed. None if a run has the slot."""
        holder = {"_id": f"slot/{lease.token}"}
        change = {"$set": {"lease": lease_fields(lease), "slot_kept_until": now() + HOLDER_KEPT_FOR}}
        try:
            await through_outages(lambda: self._runs.update_one(holder, change, upsert=True))
        except DuplicateKeyError:
            return None
        return holder["_id"]

    async def remove(self, holder_id: str) -> None:
        await self._runs.delete_one({"_id": holder_id})

    async def sweep(self) -> None:
        """Removes those that have lapsed, and keeps MongoDB from removing the others."""
        kept = {"$set": {"slot_kept_until": now() + HOLDER_KEPT_FOR}}
        if (await self._runs.update_many({"_id": SLOT_HOLDERS}, kept)).matched_count:
            await self._runs.delete_many({"_id": SLOT_HOLDERS, "lease.expires_at": {"$lt": now()}})
