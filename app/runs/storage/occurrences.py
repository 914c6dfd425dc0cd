"""Runs as the record of a schedule's occurrences, from which firing learns where it left off."""

from datetime import datetime

from app.runs.models import Run, State
from app.runs.storage.indexes import IN_QUEUE, NEWEST_FIRST, OCCURRENCE_INDEX, ON_SCHEDULE, QUEUE_INDEX, RunCollection


class OccurrenceStore(RunCollection):
    async def has_run_queued(self, task_id: str, before: datetime) -> bool:
        waiting = IN_QUEUE | {"task_id": task_id, "state": State.QUEUED, "scheduled_for": {"$lt": before}} | ON_SCHEDULE
        return await self._runs.find_one(waiting, ["_id"], hint=QUEUE_INDEX) is not None

    async def last(self, task_id: str) -> tuple[datetime, State] | None:
        """The latest that has a record, as a run or as skipped."""
        theirs, fields = {"task_id": task_id} | ON_SCHEDULE, ["scheduled_for", "state"]
        last = await self._runs.find_one(theirs, fields, sort=[("scheduled_for", -1)], hint=OCCURRENCE_INDEX)
        return (last["scheduled_for"], State(last["state"])) if last else None

    async def skipped_until(self, task_id: str, occurrence: datetime) -> Run | None:
        """The record of skipped fires that ends with this occurrence."""
        record = {"task_id": task_id, "scheduled_for": occurrence, "missed_since": {"$ne": None}} | ON_SCHEDULE
        return await self._find_one(record, hint=OCCURRENCE_INDEX)

    async def last_start_by_caipe(self, task_id: str, since: datetime) -> datetime | None:
        theirs = {"task_id": task_id, "started_at": {"$gt": since}, "version": None}
        last = await self._runs.find_one(theirs, ["started_at"], sort=NEWEST_FIRST)
        return last["started_at"] if last else None
