"""Keeping this worker's leases, and taking over another's when it has truly lapsed."""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from app.clock import now
from app.concurrency.background import Background
from app.runs.models import Lease, Run, Slot
from app.storage.mongo import Database, through_outages, unjournaled

RENEWALS_PER_LEASE = 4
CHECKS_PER_LEASE = 12  # by the holder, for a cancellation
LOOKS_PER_LEASE = 24  # by whoever waits for it
SILENT_LOOKS = 10
FRESH_SHARE = 1 / 3  # of a lease's lifetime: less than the silent looks take, so nobody can have taken it over


@dataclass
class Tenure:
    """`ended` is set when the attempt should stop: the run was cancelled, the lease is gone, or time is up."""

    run_id: str
    token: str
    renewed_at: datetime
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    cancelled_by: str | None = None
    taken_over: bool = False  # by another worker, who now answers for the call
    draining: bool = False  # this worker has to stop


class Leases:
    def __init__(self, database: Database, lifetime: timedelta, background: Background) -> None:
        self._runs = database.runs
        self._renewals = unjournaled(database.runs)
        self._lifetime = lifetime
        self._background = background
        self._held: dict[str, Tenure] = {}
        self._leaving = False
        self._worker = secrets.token_hex(8)

    def start(self) -> None:
        self._background.repeat(self._renew_all, self._lifetime.total_seconds() / CHECKS_PER_LEASE)

    def draw_up(self, slot: Slot) -> Lease:
        return Lease(
            **vars(slot) | {"token": self._worker + secrets.token_hex(8), "expires_at": now() + self._lifetime}
        )

    def is_ours(self, lease: Lease) -> bool:
        return lease.token.startswith(self._worker)

    @contextmanager
    def hold(self, run_id: str, lease: Lease) -> Iterator[Tenure]:
        tenure = self._held[lease.token] = Tenure(run_id, lease.token, lease.expires_at - self._lifetime)
        try:
            yield tenure
        finally:
            del self._held[lease.token]

    async def confirm(self, tenure: Tenure) -> bool:
        """Whether the agent may be called now. The process may have been frozen since it last heard of its lease."""
        while not tenure.ended.is_set() and now() - tenure.renewed_at > self._lifetime * FRESH_SHARE:
            await through_outages(lambda: self._renew([tenure]))
        return not tenure.ended.is_set()

    def stop_waiting(self) -> None:
        """Leaves other workers' leases for a worker that is staying to wait out."""
        self._leaving = True

    def end_all(self) -> None:
        for tenure in self._held.values():
            tenure.draining = not tenure.ended.is_set()
            tenure.ended.set()

    async def take_over(self, run: Run, lease: Lease) -> Run | None:
        """Waits for the lease's holder. If it proves dead, returns the run under a lease of this worker's."""
        if not (last_expiry := await self._lapse(run.run_id, lease)):
            return None
        renewed = self.draw_up(lease)
        ours = run.changed(lease=renewed)
        # A holder that wakes and renews at this moment keeps the lease.
        unrenewed = {"_id": run.run_id, "version": run.version, "lease.expires_at": last_expiry}
        change = {"$set": {"lease": renewed.model_dump(), "version": ours.version}}
        if not (await self._runs.update_one(unrenewed, change)).matched_count:
            return None
        stored = await self._runs.find_one({"_id": run.run_id}, ["cancelled_by"]) or {}
        return ours.model_copy(update={"cancelled_by": stored.get("cancelled_by")})

    async def _renew_all(self) -> None:
        """A failure changes nothing: while MongoDB is down, nobody can take a lease away either."""
        if self._held:
            await self._renew(list(self._held.values()))

    async def _renew(self, tenures: list[Tenure]) -> None:
        moment = now()
        if ageing := [each for each in tenures if moment - each.renewed_at > self._lifetime / RENEWALS_PER_LEASE]:
            ours = {
                "_id": {"$in": [each.run_id for each in ageing]},
                "lease.token": {"$in": [each.token for each in ageing]},
            }
            await self._renewals.update_many(ours, {"$set": {"lease.expires_at": moment + self._lifetime}})
        found = self._runs.find({"_id": {"$in": [each.run_id for each in tenures]}}, ["lease", "cancelled_by"])
        runs = {each["_id"]: each async for each in found}
        for tenure in tenures:
            run = runs.get(tenure.run_id, {})
            lease = run.get("lease") or {}
            if kept := lease.get("token") == tenure.token:
                tenure.renewed_at = lease["expires_at"] - self._lifetime
                tenure.cancelled_by = run.get("cancelled_by")
            tenure.taken_over = bool(run) and not kept
            if tenure.cancelled_by or not kept:
                tenure.ended.set()

    async def _lapse(self, run_id: str, lease: Lease) -> datetime | None:
        """When the lease expired, once its holder has proved dead. None if the holder finishes.

        Expiry is no proof, since MongoDB may have been down. The holder must also stay silent for a while during which
        we can reach MongoDB ourselves; if we cannot, the error ends the wait and the next one starts counting afresh.
        """
        seen, silent_looks = lease.expires_at, 0
        while silent_looks < SILENT_LOOKS or now() < seen:
            await asyncio.sleep(self._lifetime.total_seconds() / LOOKS_PER_LEASE)
            asked_at = now()
            current = await self._runs.find_one({"_id": run_id, "lease.token": lease.token}, ["lease.expires_at"])
            if current is None or self._leaving:
                return None
            stalled = now() - asked_at > self._lifetime / CHECKS_PER_LEASE
            silent_looks = 0 if stalled or current["lease"]["expires_at"] != seen else silent_looks + 1
            seen = current["lease"]["expires_at"]
        return seen
