"""The journal's collection, which is only ever appended to.

CAIPE reads a run's latest response from the run's own document. So a call is appended only when the next one is about
to take its place there, and a run of one call costs no write here.
"""

from collections.abc import Collection
from datetime import datetime

from pymongo import IndexModel

from app.kit.storage.mongo import Database, create_indexes, insert_new
from app.runs.journal import JournalEntry, entry_id, latest_entry
from app.runs.models import Run
from app.runs.storage.migration import caipe_entry, unjournaled_entry


class Journal:
    def __init__(self, database: Database) -> None:
        self._entries = database.collection("autonomous_calls")

    async def prepare(self) -> None:
        await create_indexes(self._entries, IndexModel(["task_id", "run_id"]))

    async def append_latest(self, run: Run) -> None:
        """Safe to repeat, and from any worker: a stored call never changes."""
        entry = latest_entry(run)
        ids = {"_id": entry.id, "task_id": run.task_id, "run_id": run.run_id}
        await insert_new(self._entries, [ids | entry.model_dump(exclude={"id"}, exclude_defaults=True)])

    async def read(self, run: Run, start: int = 0, limit: int | None = None) -> list[JournalEntry]:
        """The run's calls that have ended, from this index on."""
        if run.from_caipe:
            return [caipe_entry(run)][start:] if run.state.finished else []
        latest = len(run.calls) - 1
        ids = {index: entry_id(run, index) for index in range(start, latest + 1)[:limit]}
        stored = {}
        if start < latest:
            found = self._entries.find({"_id": {"$in": list(ids.values())}})
            stored = {each["_id"]: JournalEntry(id=each["_id"], **each) async for each in found}
        return [
            latest_entry(run) if index == latest else stored.get(key) or unjournaled_entry(run, index)
            for index, key in ids.items()
        ]

    async def delete_runs(self, task_ids: Collection[str], run_ids: Collection[str]) -> None:
        await self._entries.delete_many({"task_id": {"$in": list(task_ids)}, "run_id": {"$in": list(run_ids)}})

    async def delete_history(self, task_id: str, until: datetime) -> None:
        await self._entries.delete_many({"task_id": task_id, "started_at": {"$lte": until}})
