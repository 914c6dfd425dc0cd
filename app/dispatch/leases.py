"""Keeping this worker's leases, and telling when another's has truly lapsed."""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from app.clock import now
from app.concurrency.background import Background
from app.runs.models import Lease, Slot
from app.runs.store import LEASED
from app.storage.mongo import Database, unjournaled

RENEWALS_PER_LEASE = 4
CHECKS_PER_LEASE = 12  # by the holder, for a cancellation
LOOKS_PER_LEASE = 24  # by whoever waits for it
SILENT_LOOKS = 10


@dataclass
class Tenure:
    """`ended` is set when the attempt should stop: the run was cancelled, the lease is gone, or time is up."""

    renewed_at: datetime
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    cancelled_by: str | None = None


class Leases:
    def __init__(self, database: Database, lifetime: timedelta, background: Background) -> None:
        self._runs = unjournaled(database.runs)
        self._lifetime = lifetime
        self._background = background
        self._held: dict[str, Tenure] = {}
        self._leaving = False

    def start(self) -> None:
        self._background.repeat(self._renew, self._lifetime.total_seconds() / CHECKS_PER_LEASE)

    def draw_up(self, slot: Slot) -> Lease:
        return Lease(**vars(slot), token=secrets.token_hex(16), expires_at=now() + self._lifetime)

    @contextmanager
    def hold(self, lease: Lease) -> Iterator[Tenure]:
        tenure = self._held[lease.token] = Tenure(lease.expires_at - self._lifetime)
        try:
            yield tenure
        finally:
            del self._held[lease.token]

    def stop_waiting(self) -> None:
        """Leaves other workers' leases for a worker that is staying to wait out."""
        self._leaving = True

    def end_all(self) -> None:
        for tenure in self._held.values():
            tenure.ended.set()

    async def _renew(self) -> None:
        """A failure changes nothing: while MongoDB is down, nobody can take a lease away either."""
        if not (held := dict(self._held)):
            return
        mine = LEASED | {"lease.token": {"$in": list(held)}}
        moment = now()
        if ageing := [
            token for token, each in held.items() if moment - each.renewed_at > self._lifetime / RENEWALS_PER_LEASE
        ]:
            renewal = {"$set": {"lease.expires_at": moment + self._lifetime}}
            await self._runs.update_many(LEASED | {"lease.token": {"$in": ageing}}, renewal)
            for token in ageing:
                held[token].renewed_at = moment
        kept = {each["lease"]["token"]: each async for each in self._runs.find(mine, ["lease.token", "cancelled_by"])}
        for token, tenure in held.items():
            tenure.cancelled_by = kept.get(token, {}).get("cancelled_by")
            if tenure.cancelled_by or token not in kept:
                tenure.ended.set()

    async def lapses(self, run_id: str, lease: Lease) -> bool:
        """Waits for the lease's holder to finish (False), or to prove dead (True).

        Expiry is no proof, since MongoDB may have been down. The holder must also stay silent for a while during which
        we can reach MongoDB ourselves; if we cannot, the error ends the wait and the next one starts counting afresh.
        """
        seen, silent_looks = lease.expires_at, 0
        while silent_looks < SILENT_LOOKS or now() < seen:
            await asyncio.sleep(self._lifetime.total_seconds() / LOOKS_PER_LEASE)
            asked_at = now()
            current = await self._runs.find_one({"_id": run_id, "lease.token": lease.token}, ["lease.expires_at"])
            if current is None or self._leaving:
                return False
            stalled = now() - asked_at > self._lifetime / CHECKS_PER_LEASE
            silent_looks = 0 if stalled or current["lease"]["expires_at"] != seen else silent_looks + 1
            seen = current["lease"]["expires_at"]
        return True
