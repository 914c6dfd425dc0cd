"""The leases, each of which is stored in its run."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from pymongo.errors import DuplicateKeyError

from app.kit.storage.mongo import Database, unjournaled
from app.runs.machine import calls, commands
from app.runs.models import Lease, Run, Slot, State
from app.runs.storage.documents import lease_fields, read_slots
from app.runs.storage.indexes import IN_QUEUE, RunCollection


class LeaseStatus(NamedTuple):
    token: str | None
    expires_at: datetime | None
    cancelled_by: str | None


class LeaseStore(RunCollection):
    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._renewals = unjournaled(self._runs)

    async def statuses(self, run_ids: list[str]) -> dict[str, LeaseStatus]:
        """By run id. A run that was deleted is left out."""
        statuses = {}
        async for run in self._runs.find({"_id": {"$in": run_ids}}, ["lease", "cancelled_by"]):
            lease = run.get("lease") or {}
            statuses[run["_id"]] = LeaseStatus(lease.get("token"), lease.get("expires_at"), run.get("cancelled_by"))
        return statuses

    async def renew(self, tokens: Mapping[str, str], until: datetime) -> None:
        """`tokens` are by run id. A lease that has been taken over is left alone."""
        ours = {"_id": {"$in": list(tokens)}, "lease.token": {"$in": list(tokens.values())}}
        await self._renewals.update_many(ours, {"$set": {"lease.expires_at": until}})

    async def take_over(self, run: Run, expired_at: datetime, lease: Lease) -> Run | None:
        """The run under the new lease. None if it has changed, or its holder has renewed the old one after all."""
        ours = calls.take_over(run, lease)
        unrenewed = {"_id": run.run_id, "version": run.version, "lease.expires_at": expired_at}
        # Its slots stay as they are, since the holder may have changed them after `run` was read.
        change = {"$set": {"lease.token": lease.token, "lease.expires_at": lease.expires_at, "version": ours.version}}
        if not (await self._runs.update_one(unrenewed, change)).matched_count:
            return None
        status = (await self.statuses([run.run_id])).get(run.run_id)
        return commands.cancel(ours, status.cancelled_by, expired_at) if status and status.cancelled_by else ours

    async def set_extra_slots(self, run: Run, slots: list[Slot]) -> bool:
        """False if another run has one of them, or the lease that `run` has is gone."""
        lease = run.scheduling.lease
        assert lease
        stored = lease_fields(lease.model_copy(update={"extra_slots": slots}))
        change = {"$set": {"lease.holds": stored["holds"], "lease.extra_slots": stored.get("extra_slots", [])}}
        try:
            return bool(
                (await self._runs.update_one({"_id": run.run_id, "lease.token": lease.token}, change)).matched_count
            )
        except DuplicateKeyError:
            return False

    async def slots_taken(self) -> list[Slot]:
        leased = self._runs.find({"lease.holds": {"$regex": "^slot "}}, {"_id": False, "lease": True}, batch_size=1000)
        return [slot for run in await leased.to_list(None) for slot in read_slots(run["lease"])]

    async def permits_taken(self, task_id: str) -> list[str]:
        running = IN_QUEUE | {"task_id": task_id, "state": State.RUNNING, "lease.seat": {"$gt": ""}}
        return await self._runs.distinct("lease.seat", running)
