"""Each worker's waiters, published so that all workers share the slots out alike."""

import uuid
from collections.abc import Iterable
from datetime import datetime

from app.execution.limits.fair_share import Waiter
from app.kit.clock import now
from app.kit.storage.mongo import Database, expire, unjournaled


class Demand:
    def __init__(self, database: Database) -> None:
        self._workers = unjournaled(database.collection("autonomous_slot_demand"))
        self._this_worker = uuid.uuid4().hex

    async def prepare(self) -> None:
        await expire(self._workers, "until", 0)

    async def publish(self, waiters: Iterable[Waiter], until: datetime) -> None:
        stored = [{"workspace": each.workspace, "lane": each.partition, "since": each.since} for each in waiters]
        await self._workers.replace_one({"_id": self._this_worker}, {"wants": stored, "until": until}, upsert=True)

    async def elsewhere(self) -> list[Waiter]:
        others = self._workers.find({"_id": {"$ne": self._this_worker}, "until": {"$gt": now()}})
        return [
            Waiter(each["workspace"], each["lane"], each["since"]) async for other in others for each in other["wants"]
        ]
