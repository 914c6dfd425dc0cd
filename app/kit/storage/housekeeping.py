"""What workers note for each other about the service's own upkeep. Any of it may be lost without harm."""

from collections.abc import Set
from datetime import datetime
from enum import StrEnum

from app.kit.clock import now
from app.kit.storage.mongo import Database, expire, unjournaled

SIGNALLED = {"_id": "signalled"}


class Job(StrEnum):
    RECONCILE = "last pass"
    RESYNC = "resync"
    RETENTION = "retention"


class Housekeeping:
    def __init__(self, database: Database) -> None:
        self._notes = unjournaled(database.collection("autonomous_housekeeping"))

    async def prepare(self) -> None:
        await expire(self._notes, "live_until", 0)

    async def last_done(self, job: Job) -> datetime | None:
        note = await self._notes.find_one({"_id": job})
        return note["at"] if note else None

    async def mark_done(self, job: Job) -> None:
        await self._notes.update_one({"_id": job}, {"$set": {"at": now()}}, upsert=True)

    async def make_due(self, job: Job) -> None:
        await self._notes.delete_one({"_id": job})

    async def signalled(self) -> set[str]:
        """The dispatches for which the reconciler has sent a signal. `turns` is the key that 0.1.0 stores too."""
        return set((await self._notes.find_one(SIGNALLED) or {}).get("turns", []))

    async def set_signalled(self, dispatches: Set[str]) -> None:
        await self._notes.replace_one(SIGNALLED, {"turns": list(dispatches)}, upsert=True)

    async def mark_live(self, worker: str, until: datetime) -> None:
        await self._notes.update_one({"_id": f"worker {worker}"}, {"$set": {"live_until": until}}, upsert=True)

    async def live_workers(self) -> int:
        return await self._notes.count_documents({"live_until": {"$gt": now()}})
