"""Deduplication: which run each delivery's key belongs to."""

from collections.abc import Sequence

from pymongo import IndexModel

from app.kit.clock import now
from app.kit.storage.mongo import Database, create_indexes, expire, insert_new
from app.senders.delivery import Claim


class ClaimStore:
    def __init__(self, database: Database, ttl_days: int) -> None:
        # Journaled, although the run's write follows: a restart between the two would leave a run with no claim.
        self._rows = database.collection("trigger_instances")
        self._ttl_days = ttl_days

    async def prepare(self) -> None:
        await expire(self._rows, "received_at", self._ttl_days * 86400)
        await create_indexes(self._rows, IndexModel([("task_id", 1), ("received_at", -1)]))

    async def claim(self, offers: Sequence[tuple[Claim, str]]) -> dict[str, str]:
        """Offers each claim a run id. Returns the ids that keys already had, for those that were taken."""
        moment = now()
        rows = [
            {"_id": claim.key, "task_id": claim.task_id, "received_at": moment, "run_id": run_id} | claim.details
            for claim, run_id in offers
        ]
        taken = {offers[index][0].key: offers[index][1] for index in await insert_new(self._rows, rows)}
        holders = await self.holders(list(taken))
        for key in taken.keys() - holders.keys():
            # CAIPE wrote the run id second, so its rows can lack one.
            await self._rows.update_one({"_id": key, "run_id": None}, {"$set": {"run_id": taken[key]}})
            holders |= await self.holders([key])
        return holders

    async def holders(self, keys: list[str]) -> dict[str, str]:
        rows = await self._rows.find({"_id": {"$in": keys}}, ["run_id"]).to_list(None) if keys else []
        return {row["_id"]: row["run_id"] for row in rows if row.get("run_id")}
