"""Signs of life that workers leave in MongoDB, so that the API can tell when they stop."""

import uuid
from datetime import timedelta

from temporalio.client import Client

from app.execution.reconciler import LAST_PASS
from app.kit.clock import now
from app.kit.storage.mongo import Database, expire, unjournaled
from app.kit.temporal import check_namespace

LONGEST_BEAT_SECONDS = 10
BEATS_MISSED = 3


class Heartbeats:
    def __init__(self, database: Database, temporal: Client, reconcile_seconds: float) -> None:
        self.beat_seconds = min(reconcile_seconds, LONGEST_BEAT_SECONDS)
        self._notes = unjournaled(database.housekeeping)
        self._temporal = temporal
        self._reconcile_seconds = reconcile_seconds
        self._worker = {"_id": f"worker {uuid.uuid4().hex}"}
        self._leaving = False

    async def prepare(self) -> None:
        await expire(self._notes, "live_until", 0)

    async def beat(self) -> None:
        """A worker is live while it reaches both servers and takes new runs."""
        await check_namespace(self._temporal)
        if not self._leaving:
            until = now() + timedelta(seconds=BEATS_MISSED * self.beat_seconds)
            await self._notes.update_one(self._worker, {"$set": {"live_until": until}}, upsert=True)

    def leave(self) -> None:
        self._leaving = True

    async def live_workers(self) -> int:
        return await self._notes.count_documents({"live_until": {"$gt": now()}})

    async def schedules_overdue(self) -> float:
        """In seconds. The reconciler fires as tasks do, from a Temporal Schedule, so when it is late, so are they."""
        last = await self._notes.find_one(LAST_PASS)
        return max(0, (now() - last["at"]).total_seconds() - self._reconcile_seconds) if last else 0
