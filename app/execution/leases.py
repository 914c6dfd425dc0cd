"""Keeping this worker's leases, and taking over another's when it has truly lapsed."""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from time import monotonic

from app.kit.clock import now
from app.kit.concurrency.background import Background
from app.kit.storage.mongo import through_outages
from app.runs.models import Lease, Run, Slot
from app.runs.storage.leases import LeaseStore

# How often, in a lease's lifetime:
RENEWALS_PER_LEASE = 4
CHECKS_PER_LEASE = 12  # its holder checks for a cancellation
POLLS_PER_LEASE = 24  # a worker that waits for it reads it

SILENT_POLLS = 10  # that must find a lease unrenewed before it is taken over
FRESH_SHARE = 1 / 3  # of the lifetime. The silent polls take longer, so a lease this fresh is still ours.


@dataclass(eq=False)
class HeldLease:
    """`ended` is set when the attempt should stop: the run was cancelled, the lease is gone, or time is up."""

    run_id: str
    token: str
    renewed_at: datetime
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    cancelled_by: str | None = None
    taken_over: bool = False  # by another worker, who now answers for the call
    draining: bool = False  # this worker has to stop
    checked_at: float = field(default_factory=monotonic)  # when MongoDB last said whose it is
    stalled_seconds: float = 0  # in all, for which MongoDB said nothing of it

    def drain(self) -> None:
        self.draining = self.draining or not self.ended.is_set()
        self.ended.set()


class Leases:
    def __init__(self, store: LeaseStore, lifetime: timedelta, background: Background) -> None:
        self._store = store
        self._lifetime = lifetime
        self._background = background
        self._held: set[HeldLease] = set()
        self.leaving = False
        self._worker = secrets.token_hex(8)

    def start(self) -> None:
        self._background.repeat(self._renew_all, self._lifetime.total_seconds() / CHECKS_PER_LEASE)

    def issue(self, slot: Slot) -> Lease:
        return Lease(
            **vars(slot) | {"token": self._worker + secrets.token_hex(8), "expires_at": now() + self._lifetime}
        )

    def is_ours(self, lease: Lease) -> bool:
        return lease.token.startswith(self._worker)

    def hold(self, run_id: str, lease: Lease) -> AbstractContextManager[HeldLease]:
        return self._keep(HeldLease(run_id, lease.token, lease.expires_at - self._lifetime))

    def share(self, held: HeldLease) -> AbstractContextManager[HeldLease]:
        """For one of several calls under a lease, so that it can stop at a boundary while the others go on."""
        shared = replace(held, ended=asyncio.Event())
        if held.ended.is_set():
            shared.ended.set()
        return self._keep(shared)

    @contextmanager
    def _keep(self, held: HeldLease) -> Iterator[HeldLease]:
        self._held.add(held)
        try:
            yield held
        finally:
            self._held.remove(held)

    async def confirm(self, held: HeldLease) -> bool:
        """Whether the agent may be called now. The process may have been frozen since it last heard of its lease."""
        while not held.ended.is_set() and now() - held.renewed_at > self._lifetime * FRESH_SHARE:
            await through_outages(lambda: self._renew([held]))
        return not held.ended.is_set()

    async def sleep_without_stalls(self, held: HeldLease, seconds: float) -> None:
        """The time for which MongoDB is away does not count."""
        end = monotonic() + seconds - held.stalled_seconds
        while (left := end + held.stalled_seconds - monotonic()) > 0:
            await asyncio.sleep(left)
            await self.confirm(held)  # waits out an outage that has not ended

    async def leave_if_draining(self, held: HeldLease) -> None:
        """For an attempt that another worker can take up from here. It does not return, since it is cancelled."""
        if self.leaving:
            held.drain()
            await asyncio.Future()

    def stop_waiting(self) -> None:
        """Stops waiting for other workers' leases. A worker that is staying will do that."""
        self.leaving = True

    def end_all(self) -> None:
        for held in self._held:
            held.drain()

    async def take_over(self, run: Run, lease: Lease) -> Run | None:
        """Waits for the lease's holder. If it proves dead, returns the run under a lease of this worker's."""
        expired_at = await self._lapse(run.run_id, lease)
        return await self._store.take_over(run, expired_at, self.issue(lease)) if expired_at else None

    async def _renew_all(self) -> None:
        """A failure changes nothing: while MongoDB is down, nobody can take a lease away either."""
        if self._held:
            await self._renew(list(self._held))

    async def _renew(self, leases: list[HeldLease]) -> None:
        moment = now()
        if ageing := [each for each in leases if moment - each.renewed_at > self._lifetime / RENEWALS_PER_LEASE]:
            await self._store.renew({each.run_id: each.token for each in ageing}, moment + self._lifetime)
        statuses = await self._store.statuses(list({each.run_id for each in leases}))
        for held in leases:
            silence, held.checked_at = monotonic() - held.checked_at, monotonic()
            if silence > self._lifetime.total_seconds() * FRESH_SHARE:
                held.stalled_seconds += silence
            status = statuses.get(held.run_id)
            kept = status is not None and status.token == held.token
            if status and status.expires_at and kept:
                held.renewed_at, held.cancelled_by = status.expires_at - self._lifetime, status.cancelled_by
            held.taken_over = status is not None and not kept
            if held.cancelled_by or not kept:
                held.ended.set()

    async def _lapse(self, run_id: str, lease: Lease) -> datetime | None:
        """When the lease expired, once its holder has proved dead. None if the holder finishes.

        Expiry alone is no proof, since MongoDB may have been down. The holder must also stay silent through a number
        of polls that MongoDB answers promptly. A slow or failed poll starts the count again.
        """
        seen, silent_polls = lease.expires_at, 0
        while silent_polls < SILENT_POLLS or now() < seen:
            await asyncio.sleep(self._lifetime.total_seconds() / POLLS_PER_LEASE)
            asked_at = now()
            current = (await self._store.statuses([run_id])).get(run_id)
            if not (current and current.expires_at and current.token == lease.token) or self.leaving:
                return None
            stalled = now() - asked_at > self._lifetime / CHECKS_PER_LEASE
            silent_polls = 0 if stalled or current.expires_at != seen else silent_polls + 1
            seen = current.expires_at
        return seen
