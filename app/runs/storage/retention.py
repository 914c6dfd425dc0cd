"""Removing old payloads and old runs, a batch at a time so that the reconciler's other work goes on."""

from datetime import datetime, timedelta

import structlog

from app.definitions.tasks.filters import TaskFilter
from app.definitions.tasks.store import TaskStore
from app.kit.clock import now
from app.kit.storage.housekeeping import Housekeeping, Job
from app.kit.storage.mongo import Database, Document
from app.runs.models import State, new_version
from app.runs.storage.indexes import FINISHED_WITH_PAYLOAD, RunCollection
from app.runs.storage.items import ItemStore
from app.runs.storage.journal import Journal
from app.runs.storage.occurrences import OccurrenceStore
from app.runs.storage.successes import Successes

log = structlog.get_logger()

SWEEP_EVERY = timedelta(hours=1)
BATCH = 1000
# One that needs review waits for a person, who may well resume it.
DONE_WITH = [state for state in State if state.finished and state is not State.NEEDS_REVIEW]


class Retention(RunCollection):
    def __init__(self, database: Database, tasks: TaskStore, payload_days: int, run_days: int | None) -> None:
        super().__init__(database)
        self._occurrences = OccurrenceStore(database)
        self._successes = Successes(database)
        self._journal = Journal(database)
        self._items = ItemStore(database)
        self._housekeeping = Housekeeping(database)
        self._tasks = tasks
        self._payload_days = payload_days
        self._run_days = run_days

    async def sweep_if_due(self) -> None:
        last = await self._housekeeping.last_done(Job.RETENTION)
        if last and now() - last < SWEEP_EVERY:
            return
        payloads = await self._expire_payloads(now() - timedelta(days=self._payload_days))
        runs = await self._delete_runs(now() - timedelta(days=self._run_days)) if self._run_days else 0
        if payloads or runs:
            log.info("retention_applied", payloads=payloads, runs=runs)
        if max(payloads, runs) < BATCH:
            await self._housekeeping.mark_done(Job.RETENTION)

    async def _expire_payloads(self, cutoff: datetime) -> int:
        old: Document = {**FINISHED_WITH_PAYLOAD, "state": {"$in": DONE_WITH}, "finished_at": {"$lt": cutoff}}
        if ids := [each["_id"] async for each in self._runs.find(old, ["_id"], limit=BATCH)]:
            # With a new version, a resumption that had read the run with its payload misses and looks again.
            expired = {"context": None, "payload_expired": True, "version": new_version()}
            await self._runs.update_many(old | {"_id": {"$in": ids}}, {"$set": expired})
        return len(ids)

    async def _delete_runs(self, cutoff: datetime) -> int:
        old = {"started_at": {"$lt": cutoff}, "finished_at": {"$lt": cutoff}, "in_line": {"$ne": True}}
        last_fires: dict[str, tuple[datetime | None, datetime | None]] = {}
        remembered: dict[str, str | None] = {}  # by task, the run that its next one will see as `previous`
        ids = []
        async with self._runs.find(old, ["task_id", "scheduled_for", "started_at", "remember"]) as found:
            async for run in found:
                if run["task_id"] not in last_fires:
                    last_fires[run["task_id"]] = await self._last_fires(run["task_id"])
                ours, caipes = last_fires[run["task_id"]]
                if run.get("remember") and run["task_id"] not in remembered:
                    success = await self._successes.last(run["task_id"])
                    remembered[run["task_id"]] = success.run_id if success else None
                last_fire = (ours and run.get("scheduled_for") == ours) or run["started_at"] == caipes
                if not last_fire and run["_id"] != remembered.get(run["task_id"]):
                    ids.append(run["_id"])
                if len(ids) == BATCH:
                    break
        chosen = old | {"_id": {"$in": ids}}
        # From here on none can be resumed, which without its journal would make every write again.
        expired = {"expired": True, "version": new_version()}
        await self._runs.update_many(chosen | {"version": {"$ne": None}}, {"$set": expired})
        marked = [run["_id"] async for run in self._runs.find(chosen, ["_id"])]
        await self._journal.delete_runs(last_fires.keys(), marked)  # first, so that a crash orphans no entry
        await self._items.delete_runs(last_fires.keys(), marked)
        await self._runs.delete_many({"_id": {"$in": marked}})
        return len(ids)

    async def _last_fires(self, task_id: str) -> tuple[datetime | None, datetime | None]:
        """Ours and CAIPE's. Their runs must stay, since firing learns from them where it left off."""
        ours, _ = await self._occurrences.last(task_id) or (None, None)
        tasks = [task async for task in self._tasks.search(TaskFilter(ids=[task_id]))]
        since = ours or (tasks[0].scheduled_since if tasks and tasks[0].edits else None)
        return ours, await self._occurrences.last_start_by_caipe(task_id, since) if since else None
