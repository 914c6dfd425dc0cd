"""Signs of life that workers leave in MongoDB, so that the API can tell when they stop."""

import uuid
from datetime import timedelta

from temporalio.client import Client

from app.kit.clock import now
from app.kit.storage.housekeeping import Housekeeping, Job
from app.kit.temporal import check_namespace

LONGEST_BEAT_SECONDS = 10
BEATS_MISSED = 3


class Heartbeats:
    def __init__(self, housekeeping: Housekeeping, temporal: Client, reconcile_seconds: float) -> None:
        self.beat_seconds = min(reconcile_seconds, LONGEST_BEAT_SECONDS)
        self._housekeeping = housekeeping
        self._temporal = temporal
        self._reconcile_seconds = reconcile_seconds
        self._worker = uuid.uuid4().hex
        self._leaving = False

    async def beat(self) -> None:
        """A worker is live while it reaches both servers and takes new runs."""
        await check_namespace(self._temporal)
        if not self._leaving:
            until = now() + timedelta(seconds=BEATS_MISSED * self.beat_seconds)
            await self._housekeeping.mark_live(self._worker, until)

    def leave(self) -> None:
        self._leaving = True

    async def live_workers(self) -> int:
        return await self._housekeeping.live_workers()

    async def schedules_overdue(self) -> float:
        """In seconds. The reconciler fires as tasks do, from a Temporal Schedule, so when it is late, so are they."""
        last = await self._housekeeping.last_done(Job.RECONCILE)
        return max(0, (now() - last).total_seconds() - self._reconcile_seconds) if last else 0
