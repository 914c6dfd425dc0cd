"""Waiting for room under the concurrency limits.

A slot is part of a run's lease, and a unique index makes the limits exact. This module only decides which slot a run
should try for, and when.
"""

import asyncio
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import timedelta

from app.execution.limits.fair_share import ConcurrencyLimits, Want, foremost, share
from app.kit.clock import now
from app.kit.concurrency.background import Background
from app.kit.storage.mongo import Database, expire, unjournaled
from app.runs.models import Run, Slot
from app.runs.storage.leases import LeaseStore

POLL_SECONDS = 0.1  # for slots freed by other workers; this worker's own are handed on at once
ALONE_FOR = timedelta(seconds=1)
DEMAND_LIFETIME = timedelta(seconds=3)  # how long a dead worker's waiting runs are still deferred to
RECHECK_SECONDS = 60  # how often a waiting run is looked at afresh, in case it was cancelled or has gone stale


@dataclass(frozen=True)
class Grant:
    slot: Slot
    waited: bool


class Slots:
    def __init__(self, database: Database, limits: ConcurrencyLimits, background: Background) -> None:
        self._leases = LeaseStore(database)
        self._demand = unjournaled(database.slot_demand)
        self._limits = limits
        self._background = background
        self._worker = uuid.uuid4().hex
        self._waiting: dict[Want, asyncio.Future[Slot | None]] = {}
        self._granted: dict[Want, Slot] = {}
        self._changed = asyncio.Event()
        self._published: set[Want] = set()
        self._published_at = now()
        self._alone_until = now()
        self._closed = False

    async def start(self) -> None:
        await expire(self._demand, "until", 0)
        self._background.repeat(self._serve, POLL_SECONDS)

    def close(self) -> None:
        """Grants nothing more, so that waiting runs move to a worker that is staying."""
        self._closed = True
        for answer in self._waiting.values():
            if not answer.done():
                answer.set_result(None)

    @asynccontextmanager
    async def reserve(self, run: Run, still_wanted: Callable[[], Awaitable[object]]) -> AsyncIterator[Grant | None]:
        """The run keeps its place among those that wait for as long as it wants one."""
        want = Want(run.workspace, run.scheduling.partition, now())
        answer = self._waiting[want] = asyncio.get_running_loop().create_future()
        self._changed.set()
        try:
            slot = None if self._closed else await _while_wanted(answer, still_wanted)
            del self._waiting[want]
            yield Grant(slot, waited=now() - want.since > timedelta(seconds=0.2)) if slot else None
        finally:
            self._waiting.pop(want, None)
            self._granted.pop(want, None)
            self._changed.set()

    def _wants(self) -> list[Want]:
        return [want for want, answer in self._waiting.items() if not answer.done()]

    async def _serve(self) -> None:
        while True:
            self._changed.clear()
            granted = await self._share_out() if self._may_have_room() else set()
            if granted.isdisjoint(self._published):  # a grant alone is no reason to write
                await self._publish_demand()
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS if self._wants() or self._published else None):
                    await self._changed.wait()

    def _may_have_room(self) -> bool:
        """If this worker's own slots leave none, there is no need to ask who holds what."""
        return bool(share(list(self._granted.values()), self._wants(), self._limits))

    async def _share_out(self) -> set[Want]:
        held = await self._held()
        wants = self._wants()
        if self._limits.overall > len(held) and self._is_contended(list(held.values()), wants):
            wants += [want for want in await self._demand_elsewhere() if want.lane not in held]
        shares = share(list(held.values()), wants, self._limits)
        for want, slot in shares.items():
            if (answer := self._waiting.get(want)) and not answer.done():
                self._granted[want] = slot
                answer.set_result(slot)
        return shares.keys() & self._granted.keys()

    async def _held(self) -> dict[str, Slot]:
        """By lane. A worker that was lately the only holder guesses that it still is; the index refuses a clash."""
        mine = {slot.partition: slot for slot in self._granted.values()}  # these may not be in MongoDB yet
        if now() < self._alone_until and not self._is_contended(list(mine.values()), self._wants()):
            return mine
        held = mine | {slot.partition: slot for slot in await self._leases.slots_taken()}
        if all(mine.get(lane) == slot for lane, slot in held.items()):
            self._alone_until = now() + ALONE_FOR
        return held

    def _is_contended(self, held: list[Slot], wants: list[Want]) -> bool:
        """With half of the slots free nobody else can be waiting for long, which saves asking."""
        counts = Counter([*(slot.workspace for slot in held), *(want.workspace for want in wants)])
        crowded = any(counts[want.workspace] > self._limits.per_owner / 2 for want in wants)
        return crowded or counts.total() > self._limits.overall / 2

    async def _demand_elsewhere(self) -> list[Want]:
        others = self._demand.find({"_id": {"$ne": self._worker}, "until": {"$gt": now()}})
        return [Want(**want) async for worker in others for want in worker["wants"]]

    async def _publish_demand(self) -> None:
        # A granted want stays, since until its lease is stored nothing else keeps other workers off its slot.
        wants, moment = {*foremost(self._wants(), self._limits), *self._published.intersection(self._granted)}, now()
        if wants != self._published or (wants and moment - self._published_at > DEMAND_LIFETIME / 3):
            demand = {"wants": [asdict(want) for want in wants], "until": moment + DEMAND_LIFETIME}
            await self._demand.replace_one({"_id": self._worker}, demand, upsert=True)
            self._published, self._published_at = wants, moment


async def _while_wanted(answer: asyncio.Future[Slot | None], wanted: Callable[[], Awaitable[object]]) -> Slot | None:
    while not (await asyncio.wait([answer], timeout=RECHECK_SECONDS))[0]:
        if not await wanted():
            return None
    return answer.result()
