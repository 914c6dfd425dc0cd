"""The journal's collection, which is only ever appended to.

CAIPE reads a run's latest response from the run's own document. So a call to an agent is appended only when the next
one is about to take its place there, and a run of one call costs no write here.

The calls to a model and its tools are appended as they are made, in records. A record's id is its position, so of two
workers that think a run theirs, only one can go on.
"""

from collections.abc import Collection, Sequence
from datetime import datetime
from operator import attrgetter, itemgetter
from typing import Any

from pymongo import IndexModel

from app.kit.clock import now
from app.kit.concurrency.batching import Batcher
from app.kit.errors import BadRequest
from app.kit.storage.mongo import Database, Document, create_indexes, encoded, insert_new
from app.runs.journal import JournalEntry, Record, entry_id, latest_entry
from app.runs.models import Run
from app.runs.storage.migration import caipe_entry, unjournaled_entry

BATCH_PAUSE_SECONDS = 0.02  # a record costs an eighth as much in a large batch as alone
_OUTLINE = ["position", "entries.id", "entries.step", "entries.item", "entries.number"]


class Journal:
    def __init__(self, database: Database) -> None:
        self._entries = database.collection("autonomous_calls")
        self._appends = Batcher(self._insert_all, pause_seconds=lambda: BATCH_PAUSE_SECONDS)

    async def prepare(self) -> None:
        await create_indexes(self._entries, IndexModel(["task_id", "run_id"]))

    async def append_latest(self, run: Run) -> None:
        """Safe to repeat, and from any worker: a stored call never changes."""
        entry = latest_entry(run)
        ids = {"_id": entry.id, "task_id": run.task_id, "run_id": run.run_id}
        await insert_new(self._entries, [ids | entry.model_dump(exclude={"id"}, exclude_defaults=True)])

    async def append(self, run: Run, record: Record, writer: str) -> bool:
        """False if another writer has taken the record's position. Safe to repeat."""
        key = f"{record.sequence}:{record.position}"
        entries = [entry.model_dump(exclude_defaults=True, exclude_computed_fields=True) for entry in record.entries]
        facts = {"_id": key, "task_id": run.task_id, "run_id": run.run_id, "writer": writer, "started_at": now()}
        if await self._appends.submit(encoded(facts | vars(record) | {"entries": entries})):
            return True
        return await self._entries.find_one({"_id": key, "writer": writer}, ["_id"]) is not None

    async def records(self, runs: Sequence[Run], sequences: Collection[str]) -> list[Record]:
        """Of these sequences, which belong to these runs of one task. Each sequence's are in order."""
        theirs = {"task_id": runs[0].task_id, "run_id": {"$in": [run.run_id for run in runs]}}
        found = await self._entries.find(theirs | {"sequence": {"$in": list(sequences)}}).to_list(None)
        return sorted(map(_read_record, found), key=attrgetter("position"))

    async def calls(self, run: Run, after: str | None = None, limit: int | None = None) -> list[JournalEntry]:
        """Each step's calls to its model and tools, or else to its agent. `after` is the id of one of them."""
        recorded = {"task_id": run.task_id, "run_id": run.run_id, "sequence": {"$exists": True}}
        outlines = sorted(await self._entries.find(recorded, _OUTLINE).to_list(None), key=itemgetter("position"))
        located = [(entry, record["_id"]) for record in outlines for entry in record["entries"]]
        record_of = {entry["id"]: key for entry, key in located}  # the last one that has it
        places = {entry["id"]: (entry["step"], entry.get("item", 0), entry["number"]) for entry, _ in located}
        journaled = {step for step, *_ in places.values()}
        steps = [0] if run.from_caipe else [run.attempts[call.attempt].step for call in run.calls]
        to_agents = {
            entry_id(run, index): (step, 0, index) for index, step in enumerate(steps) if step not in journaled
        }
        page = _page(sorted(places := places | to_agents, key=places.__getitem__), after, limit)

        entries = {}
        if indexes := [to_agents[each][-1] for each in page if each in to_agents]:
            entries = {each.id: each for each in await self.read(run, min(indexes), max(indexes) - min(indexes) + 1)}
        if keys := list({record_of[each] for each in page if each in record_of}):
            async for record in self._entries.find({"_id": {"$in": keys}}):
                entries |= {
                    each.id: each for each in _read_record(record).entries if record_of[each.id] == record["_id"]
                }
        return [entries[each] for each in page if each in entries]

    async def read(self, run: Run, start: int = 0, limit: int | None = None) -> list[JournalEntry]:
        """The run's calls to agents that have ended, from this index on."""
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

    async def _insert_all(self, records: list[Any]) -> list[bool]:
        taken = await insert_new(self._entries, records)
        return [index not in taken for index in range(len(records))]


def _read_record(stored: Document) -> Record:
    return Record(stored["sequence"], stored["position"], [JournalEntry(**entry) for entry in stored["entries"]])


def _page(ids: list[str], after: str | None, limit: int | None) -> list[str]:
    if after and after not in ids:
        raise BadRequest("cursor: must be the id of the last call on the page before.")
    return ids[ids.index(after) + 1 if after else 0 :][:limit]
