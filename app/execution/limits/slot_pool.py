"""The slots of a run that makes several calls at once. Its lease holds them all, so the limits stay exact."""

import asyncio
from collections.abc import Callable
from functools import partial
from itertools import count
from time import monotonic

from app.execution.limits.slots import Reservation, Slots, SlotTaken
from app.kit.concurrency.background import Background
from app.kit.concurrency.batching import Batcher
from app.kit.storage.mongo import through_outages
from app.runs.models import Run, Slot
from app.runs.storage.leases import LeaseStore

TURN_SECONDS = 2  # after which a slot goes back when it is next idle, so that a long list starves no other run


class SlotPool:
    """It begins with the lease's own slot, which it keeps. The others go when the lease does, so close it after."""

    def __init__(self, run: Run, slots: Slots, store: LeaseStore, on_growth: Callable[[], None]) -> None:
        self._run = run
        self._slots = slots
        self._store = store
        self._on_growth = on_growth
        self._holders = Background()
        self._numbers = count(1)
        self._awaited = 0
        self._usable: dict[asyncio.Event, float] = {}  # what gives each slot back, and when it was granted
        self._stored: dict[str, Slot] = {}
        self._writes = Batcher(self._write_all)

    @property
    def size(self) -> int:
        return 1 + len(self._usable)

    def adjust(self, busy: int, wanted: int) -> None:
        """Gives back the idle slots that are not wanted or have had their turn, and asks for those that it lacks."""
        for give_back, since in list(self._usable.items()):
            if self.size > busy and (self.size > wanted or monotonic() - since > TURN_SECONDS):
                del self._usable[give_back]
                give_back.set()
        while self.size + self._awaited < wanted:
            self._awaited += 1
            name = f"{self._run.run_id} {next(self._numbers)}"
            self._holders.start(self._slots.use(self._run, partial(self._hold, name), name=name))

    async def aclose(self) -> None:
        await self._holders.aclose()

    async def _hold(self, name: str, grant: Reservation) -> None:
        if not await self._writes.submit((name, grant.slot)):
            raise SlotTaken
        self._awaited -= 1
        self._usable[give_back := asyncio.Event()] = monotonic()
        self._on_growth()
        await give_back.wait()
        await self._writes.submit((name, None))

    async def _write_all(self, changes: list[tuple[str, Slot | None]]) -> list[bool]:
        """If a slot turns out to be taken, none is added. Those given back go in any case."""
        self._stored = {name: slot for name, slot in self._stored.items() if (name, None) not in changes}
        grown = self._stored | {name: slot for name, slot in changes if slot}
        if added := await self._write(grown):
            self._stored = grown
        elif not all(slot for _, slot in changes):
            await self._write(self._stored)
        return [added] * len(changes)

    async def _write(self, slots: dict[str, Slot]) -> bool:
        return await through_outages(lambda: self._store.set_extra_slots(self._run, list(slots.values())))
