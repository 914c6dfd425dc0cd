"""Waiting for room under the concurrency limits.

A slot is part of a run's lease, and a unique index makes the limits exact. This module only decides which slot a run
should try for, and when.
"""

import asyncio
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TypeVar

from app.execution.limits.fair_share import ConcurrencyLimits, Waiter, foremost, share
from app.kit.clock import now
from app.kit.concurrency.background import Background
from app.kit.storage.mongo import Database, expire, unjournaled
from app.runs.models import Run, Slot
from app.runs.storage.leases import LeaseStore

POLL_SECONDS = 0.1  # for slots freed by other workers; this worker's own are handed on at once
ALONE_FOR = timedelta(seconds=1)
DEMAND_LIFETIME = timedelta(seconds=3)  # how long slots are still kept for a dead worker's waiters
RECHECK_SECONDS = 60  # how often a waiting run is read again, in case it was cancelled or has gone stale
MOST_CLASHES = 3  # after that many, it may be the partition that is taken, so the workflow decides what is due

T = TypeVar("T")


class SlotTaken(Exception):
    """Another worker was quicker to the slot."""


class LeaseClash(Exception):
    """Another worker was quicker to the slot, or to something else that the lease would hold."""


class Demand:
    """Each worker's waiters, published so that all workers share the slots out alike.

    The keys `wants` and `lane` are those of 0.1.0, whose workers read them during a rolling update.
    """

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


@dataclass(frozen=True)
class Reservation:
    slot: Slot
    since: datetime  # when the run began to wait

    @property
    def waited(self) -> bool:
        return now() - self.since > timedelta(seconds=0.2)


class Slots:
    def __init__(self, leases: LeaseStore, demand: Demand, limits: ConcurrencyLimits, background: Background) -> None:
        self._leases = leases
        self._demand = demand
        self._limits = limits
        self._background = background
        self._waiting: dict[Waiter, asyncio.Future[Slot | None]] = {}
        self._granted: dict[Waiter, Slot] = {}
        self._changed = asyncio.Event()
        self._published: set[Waiter] = set()
        self._published_at = now()
        self._alone_until = now()
        self._closed = False

    async def start(self) -> None:
        await self._demand.prepare()
        self._background.repeat(self._serve, POLL_SECONDS)

    def close(self) -> None:
        """Grants nothing more, so that waiting runs move to a worker that is staying."""
        self._closed = True
        for waiter in self._waiters():
            self._waiting[waiter].set_result(None)

    async def use(
        self,
        run: Run,
        work: Callable[[Reservation], Awaitable[T]],
        still_wanted: Callable[[], Awaitable[object]] | None = None,
        name: str | None = None,
    ) -> T | None:
        """Waits for a slot, and does the work in it. None if the run no longer wants one, or this worker is stopping.

        A run's first slot goes by the name of its partition, and any other needs a `name` of its own.
        Work that raises `SlotTaken` or `LeaseClash` gets another slot, and the run keeps its place.
        """
        grant, clashes = None, 0
        while clashes < MOST_CLASHES:
            try:
                async with self._reserve(run, still_wanted, name, lost=grant) as grant:
                    return await work(grant) if grant else None
            except SlotTaken:
                await asyncio.sleep(POLL_SECONDS)
            except LeaseClash:
                clashes += 1
        return None

    @asynccontextmanager
    async def _reserve(
        self, run: Run, still_wanted: Callable[[], Awaitable[object]] | None, name: str | None, lost: Reservation | None
    ) -> AsyncIterator[Reservation | None]:
        if lost:
            self._alone_until = now()
        waiter = Waiter(run.workspace, name or run.scheduling.partition, lost.since if lost else now())
        granted = self._waiting[waiter] = asyncio.get_running_loop().create_future()
        self._changed.set()
        try:
            slot = None if self._closed else await _while_wanted(granted, still_wanted)
            del self._waiting[waiter]
            yield Reservation(slot, waiter.since) if slot else None
        finally:
            self._waiting.pop(waiter, None)
            self._granted.pop(waiter, None)
            self._changed.set()

    def _waiters(self) -> list[Waiter]:
        return [waiter for waiter, granted in self._waiting.items() if not granted.done()]

    async def _serve(self) -> None:
        while True:
            self._changed.clear()
            granted = await self._share_out() if self._may_have_room() else set()
            if granted.isdisjoint(self._published):  # otherwise the next round publishes, which saves a write
                await self._publish_demand()
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS if self._waiters() or self._published else None):
                    await self._changed.wait()

    def _may_have_room(self) -> bool:
        """If this worker's own slots leave none, there is no need to ask who holds what."""
        return bool(share(list(self._granted.values()), self._waiters(), self._limits))

    async def _share_out(self) -> set[Waiter]:
        taken = await self._taken()
        waiters = self._waiters()
        if self._limits.overall > len(taken) and self._is_contended(list(taken.values()), waiters):
            waiters += [waiter for waiter in await self._demand.elsewhere() if waiter.partition not in taken]
        shares = share(list(taken.values()), waiters, self._limits)
        for waiter, slot in shares.items():
            if (granted := self._waiting.get(waiter)) and not granted.done():
                self._granted[waiter] = slot
                granted.set_result(slot)
        return shares.keys() & self._granted.keys()

    async def _taken(self) -> dict[str, Slot]:
        """By partition. A worker that was just the only holder assumes that it still is: the index refuses a clash."""
        mine = {slot.partition: slot for slot in self._granted.values()}  # these may not be in MongoDB yet
        if now() < self._alone_until and not self._is_contended(list(mine.values()), self._waiters()):
            return mine
        taken = mine | {slot.partition: slot for slot in await self._leases.slots_taken()}
        if taken == mine:
            self._alone_until = now() + ALONE_FOR
        return taken

    def _is_contended(self, taken: list[Slot], waiters: list[Waiter]) -> bool:
        """While half of the slots are free nobody waits for long, so other workers need not be asked."""
        counts = Counter([*(slot.workspace for slot in taken), *(waiter.workspace for waiter in waiters)])
        crowded = any(counts[waiter.workspace] > self._limits.per_owner / 2 for waiter in waiters)
        return crowded or counts.total() > self._limits.overall / 2

    async def _publish_demand(self) -> None:
        # A waiter stays published once it has a slot. Until its lease is stored, only this keeps other workers off it.
        waiters = {*foremost(self._waiters(), self._limits), *self._published.intersection(self._granted)}
        moment = now()
        if waiters != self._published or (waiters and moment - self._published_at > DEMAND_LIFETIME / 3):
            await self._demand.publish(waiters, until=moment + DEMAND_LIFETIME)
            self._published, self._published_at = waiters, moment


async def _while_wanted(
    granted: asyncio.Future[Slot | None], wanted: Callable[[], Awaitable[object]] | None
) -> Slot | None:
    while not (await asyncio.wait([granted], timeout=RECHECK_SECONDS))[0]:
        if wanted and not await wanted():
            return None
    return granted.result()
