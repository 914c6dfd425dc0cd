"""Removing old payloads and old runs, a batch at a time so that the reconciler's other work goes on."""

from datetime import datetime, timedelta

import structlog
from pymongo import IndexModel

from app.kit.clock import now
from app.kit.storage.mongo import Database, Document, create_indexes
from app.runs.models import State, new_version
from app.runs.storage.store import RunStore

log = structlog.get_logger()

SWEPT = {"_id": "retention"}
SWEEP_EVERY = timedelta(hours=1)
BATCH = 1000
# A run enters this index when it has finished and leaves it with its payload, so admission pays nothing for it.
FINISHED_WITH_PAYLOAD = {"in_line": False, "context.content_type": {"$gte": ""}}
# One that needs review waits for a person, who may well resume it.
DONE_WITH = [state for state in State if state.finished and state is not State.NEEDS_REVIEW]


class Retention:
    def __init__(self, database: Database, runs: RunStore, payload_days: int, run_days: int | None) -> None:
        self._database = database
        self._rows = database.runs
        self._runs = runs
        self._payload_days = payload_days
        self._run_days = run_days

    async def prepare(self) -> None:
        index = IndexModel([("state", 1), ("finished_at", 1)], partialFilterExpression=FINISHED_WITH_PAYLOAD)
        await create_indexes(self._rows, index)

    async def sweep_if_due(self) -> None:
        last = await self._database.housekeeping.find_one(SWEPT)
        if last and now() - last["at"] < SWEEP_EVERY:
            return
        payloads = await self._expire_payloads(now() - timedelta(days=self._payload_days))
        runs = await self._delete_runs(now() - timedelta(days=self._run_days)) if self._run_days else 0
        if payloads or runs:
            log.info("retention_applied", payloads=payloads, runs=runs)
        if max(payloads, runs) < BATCH:
            await self._database.housekeeping.update_one(SWEPT, {"$set": {"at": now()}}, upsert=True)

    async def _expire_payloads(self, cutoff: datetime) -> int:
        old: Document = {**FINISHED_WITH_PAYLOAD, "state": {"$in": DONE_WITH}, "finished_at": {"$lt": cutoff}}
        if ids := [each["_id"] async for each in self._rows.find(old, ["_id"], limit=BATCH)]:
            # With a new version, a resumption that had read the run with its payload misses and looks again.
            expired = {"context": None, "payload_expired": True, "version": new_version()}
            await self._rows.update_many(old | {"_id": {"$in": ids}}, {"$set": expired})
        return len(ids)

    async def _delete_runs(self, cutoff: datetime) -> int:
        old = {"started_at": {"$lt": cutoff}, "finished_at": {"$lt": cutoff}, "in_line": {"$ne": True}}
        bookmarks: dict[str, tuple[datetime | None, datetime | None]] = {}
        ids = []
        async with self._rows.find(old, ["task_id", "scheduled_for", "started_at"]) as found:
            async for run in found:
                if run["task_id"] not in bookmarks:
                    bookmarks[run["task_id"]] = await self._bookmarks(run["task_id"])
                ours, caipes = bookmarks[run["task_id"]]
                if not (ours and run.get("scheduled_for") == ours) and run["started_at"] != caipes:
                    ids.append(run["_id"])
                if len(ids) == BATCH:
                    break
        await self._rows.delete_many(old | {"_id": {"$in": ids}})
        return len(ids)

    async def _bookmarks(self, task_id: str) -> tuple[datetime | None, datetime | None]:
        """The two times from which scheduling learns where it left off. The runs that hold them must stay."""
        task = await self._database.tasks.find_one({"_id": task_id}, ["scheduled_since"]) or {}
        ours, _ = await self._runs.last_occurrence(task_id) or (None, None)
        since = ours or task.get("scheduled_since")
        return ours, await self._runs.last_start_by_caipe(task_id, since) if since else None
