"""Rate limits that hold across replicas: a document for each task lists the permits taken within its window."""

import hashlib
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime, timedelta

from app.definitions.tasks.triggers import RateLimit
from app.kit.clock import now
from app.kit.errors import OverCapacity, RateLimited
from app.kit.storage.mongo import Database, expire, promptly, unjournaled


class RateLimiter:
    def __init__(self, database: Database) -> None:
        self._windows = unjournaled(database.collection("autonomous_rate_windows"))

    async def prepare(self) -> None:
        await expire(self._windows, "expires_at", 0)

    async def delete_for(self, task_id: str, until: datetime) -> None:
        await self._windows.delete_one({"_id": task_id, "taken.at": {"$not": {"$gt": until}}})

    @asynccontextmanager
    async def permit(self, task_id: str, rate: RateLimit, key: str) -> AsyncIterator[None]:
        """Takes a permit or raises `RateLimited`, and gives the permit back if the queue turns out to be full.

        Copies of one delivery that arrive together have one key, and share one permit.
        """
        key = hashlib.sha256(key.encode()).hexdigest()[:16]
        await promptly(self._take(task_id, rate, key))
        try:
            yield
        except OverCapacity:
            await promptly(self._windows.update_one({"_id": task_id}, {"$pull": {"taken": {"key": key}}}))
            raise

    async def _take(self, task_id: str, rate: RateLimit, key: str) -> None:
        moment, window = now(), timedelta(seconds=rate.seconds)
        slide = {"$pull": {"taken": {"at": {"$lte": moment - window}}}, "$set": {"expires_at": moment + window}}
        await self._windows.update_one({"_id": task_id}, slide, upsert=True)
        has_room = {"_id": task_id, f"taken.{rate.limit - 1}": {"$exists": False}, "taken.key": {"$ne": key}}
        if (await self._windows.update_one(has_room, {"$push": {"taken": {"key": key, "at": moment}}})).matched_count:
            return
        taken = (await self._windows.find_one({"_id": task_id}) or {}).get("taken", [])
        if all(permit["key"] != key for permit in taken):
            frees_at = min((permit["at"] + window for permit in taken), default=moment)
            raise RateLimited(
                f"The trigger's rate limit of {rate.limit} in {rate.seconds} s is used up.",
                retry_after=max(1, math.ceil((frees_at - moment).total_seconds())),
            )
