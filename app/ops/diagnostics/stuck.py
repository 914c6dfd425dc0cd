"""The tasks that do no work, or turn work away, though nobody asked them to."""

import asyncio
from typing import Literal

from cachetools import TTLCache

from app.definitions.tasks.documents import UnreadableTask, read_task
from app.kit.concurrency.single_flight import SingleFlight
from app.kit.storage.mongo import ANY_CASE, Database, Document
from app.runs.admission.capacity import Capacity
from app.triggers.deliveries.history import DeliveryHistory

Cause = Literal["failures", "budget", "full", "needs_replay", "unreadable"]
Stuck = dict[Cause, list[str]]  # ids, in order

PASSES_A_SCAN = 3  # of the reconciler
TASKS_A_BATCH = 200  # other requests get a turn between batches


class StuckTasks:
    def __init__(
        self, database: Database, capacity: Capacity, reconcile_seconds: float, deliveries: DeliveryHistory
    ) -> None:
        self._deliveries = deliveries
        self._tasks = database.tasks
        self._capacity = capacity
        self._latest: TTLCache[None, list[object]] = TTLCache(maxsize=1, ttl=PASSES_A_SCAN * reconcile_seconds)
        self._scans: SingleFlight[None, list[object]] = SingleFlight()

    async def of(self, workspace: str | None) -> Stuck:
        """One owner's, or with None everyone's."""
        whose: Document = {} if workspace is None else {"owner_id": workspace}
        failures, budget, full, refused, unreadable = await asyncio.gather(
            self._paused("failures", whose),
            self._paused("budget", whose),
            self._capacity.full_tasks(workspace),
            self._needing_replay(whose),
            self._unreadable(whose),
        )
        return {
            "failures": failures,
            "budget": budget,
            "full": sorted(full),
            "needs_replay": refused,
            "unreadable": unreadable,
        }

    async def _paused(self, cause: Cause, whose: Document) -> list[str]:
        return await self._enabled({"paused.cause": cause}, whose)

    async def _needing_replay(self, whose: Document) -> list[str]:
        ids = await self._deliveries.awaiting_replay()
        return await self._enabled({"_id": {"$in": list(ids)}}, whose) if ids else []

    async def _enabled(self, query: Document, whose: Document) -> list[str]:
        query = query | whose | {"enabled": {"$ne": False}}
        found = self._tasks.find(query, ["_id"], collation=ANY_CASE if whose else None)
        return sorted([str(each["_id"]) async for each in found])

    async def _unreadable(self, whose: Document) -> list[str]:
        """Reading every task is done only now and then. What that found is read again, so a repair shows at once."""
        if (suspects := self._latest.get(None)) is None:
            suspects = await self._scans.run(None, self._scan)
        if not suspects:
            return []
        return sorted(map(str, await self._unreadable_among(whose | {"_id": {"$in": suspects}})))

    async def _scan(self) -> list[object]:
        ids = self._latest[None] = await self._unreadable_among({})
        return ids

    async def _unreadable_among(self, query: Document) -> list[object]:
        ids = []
        collation = ANY_CASE if "owner_id" in query else None
        async for document in self._tasks.find(query, collation=collation, batch_size=TASKS_A_BATCH):
            try:
                read_task(document)
            except UnreadableTask:
                ids.append(document["_id"])
        return ids
