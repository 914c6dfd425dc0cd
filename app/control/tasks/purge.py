"""Removing what a deleted task leaves behind, which for a long history takes longer than anyone will wait."""

import asyncio
from dataclasses import dataclass, field
from datetime import datetime

import pymongo

from app.kit.concurrency.background import Background
from app.outputs.chat import ChatThreads
from app.runs.comparisons.store import ComparisonStore
from app.runs.live.store import OutputStore
from app.runs.storage.store import RunStore
from app.triggers.deliveries.log import DeliveryLog
from app.triggers.deliveries.rate_limits import RateLimiter

WAIT_SECONDS = 4
LONGEST_SECONDS = 3600


@dataclass(frozen=True)
class Purger:
    runs: RunStore
    output: OutputStore
    comparisons: ComparisonStore
    deliveries: DeliveryLog
    rates: RateLimiter
    chat: ChatThreads
    background: Background
    _under_way: dict[str, asyncio.Task[datetime]] = field(default_factory=dict)

    async def purge(self, task_id: str, until: datetime) -> bool:
        """Whether it is done. If not, it goes on, and asking again waits for the same work.

        What was written after `until` stays, since a new task may have taken the id.
        """
        if task_id not in self._under_way:
            self._under_way[task_id] = self.background.start(self._purge(task_id, until))
            self._under_way[task_id].add_done_callback(lambda _: self._under_way.pop(task_id))
        work = self._under_way[task_id]
        await asyncio.wait([work], timeout=WAIT_SECONDS)
        return work.done() and not work.cancelled() and work.exception() is None and work.result() >= until

    async def _purge(self, task_id: str, until: datetime) -> datetime:
        """Returns `until`, since whoever waits for it may have asked for a later one."""
        with pymongo.timeout(LONGEST_SECONDS):
            await self.runs.queue.delete(task_id, until)  # with its run goes its lease, and the agent is stopped
            await self.comparisons.delete_for(task_id, until)
            await self.deliveries.delete_for(task_id, until)
            await self.rates.delete_for(task_id, until)
            await self.output.delete_for(task_id, until)
            await self.chat.delete(task_id, until)
            await self.runs.delete_history(task_id, until)
        return until
