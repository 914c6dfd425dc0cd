"""Runs in MongoDB."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from datetime import datetime, timedelta
from itertools import count
from time import time_ns

import pymongo
from bson import Timestamp

from app.definitions.tasks.models import Task
from app.kit.clock import now
from app.kit.errors import NotFound
from app.kit.storage.mongo import Database, Lookups, create_indexes, insert_new
from app.runs.models import Reason, Run, State
from app.runs.storage.counts import RunCounts
from app.runs.storage.deliveries import AcceptedDeliveries
from app.runs.storage.documents import read_run, run_fields
from app.runs.storage.inbox import InboxStore
from app.runs.storage.indexes import (
    ABANDONED,
    EPOCH,
    IN_QUEUE,
    IN_REVIEW,
    INDEXES,
    NEWEST_FIRST,
    QUEUE_INDEX,
    QUEUE_ORDER,
    UNSUCCESSFUL_INDEX,
    WITHOUT_CONTENT,
    RunCollection,
)
from app.runs.storage.items import ItemStore
from app.runs.storage.journal import Journal
from app.runs.storage.leases import LeaseStore
from app.runs.storage.occurrences import OccurrenceStore
from app.runs.storage.outlines import OutlineStore
from app.runs.storage.queue import QueueStore
from app.runs.storage.saving import Saver
from app.runs.storage.successes import Successes

CLOCK_SKEW = timedelta(minutes=1)
APPLIED_AT_ONCE = 24


def no_such_run() -> NotFound:
    return NotFound("There is no such run.")


class RunStore(RunCollection):
    """Reads and writes whole runs. Its attributes hold the other queries, by job."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._lookups = Lookups(self._runs)
        self._saver = Saver(self._runs)
        self.queue = QueueStore(database)
        self.journal = Journal(database)
        self.items = ItemStore(database)
        self.leases = LeaseStore(database)
        self.deliveries = AcceptedDeliveries(database)
        self.occurrences = OccurrenceStore(database)
        self.counts = RunCounts(database)
        self.inbox = InboxStore(database)
        self.outlines = OutlineStore(database)
        self.successes = Successes(database)

    async def prepare(self) -> None:
        await asyncio.gather(create_indexes(self._runs, *INDEXES), self.journal.prepare(), self.items.prepare())

    async def find(self, run_id: str) -> Run | None:
        document = await self._lookups.find(run_id)
        return read_run(document) if document else None

    async def get(self, run_id: str) -> Run:
        if run := await self.find(run_id):
            return run
        raise no_such_run()

    async def changed_among(self, runs: Sequence[Run]) -> dict[str, Run | None]:
        """By id, those that have changed since they were read, and None for a deleted one."""
        marks = {run.run_id: (run.version, run.state.status, run.owner_id) for run in runs}
        found = self._runs.find({"_id": {"$in": list(marks)}}, ["version", "status", "owner_id"], batch_size=len(runs))
        stored = {each["_id"]: (each.get("version"), each.get("status"), each.get("owner_id")) async for each in found}
        changed = [run_id for run_id, mark in marks.items() if stored.get(run_id) != mark]
        return dict(zip(changed, await asyncio.gather(*map(self.find, changed)), strict=True))

    async def parent(self, task_id: str, run_id: str) -> Run:
        """The run that a follow-up replies to, without its content."""
        if parent := await self._find_one({"_id": run_id, "task_id": task_id}, WITHOUT_CONTENT):
            return parent
        raise no_such_run()

    async def existing(self, run_ids: Collection[str], *, in_queue: bool = False) -> set[str]:
        query = {"_id": {"$in": list(run_ids)}} | (IN_QUEUE if in_queue else {})
        found = self._runs.find(query, ["_id"], hint="_id_", batch_size=len(run_ids) + 1)
        return {document["_id"] for document in await found.to_list(None)}

    async def on_disk(self, run_ids: Collection[str]) -> set[str]:
        """A read can see a run that a crash would still undo. Any write waits for that, even one with no effect."""
        if found := await self.existing(run_ids):
            await self._runs.update_one({"_id": min(found)}, {"$unset": {"nothing": True}})
        return found

    async def insert(self, runs: Sequence[Run]) -> set[int]:
        """Returns the positions of the runs that were there already."""
        places = ({"position": Timestamp(0, 0), "inserted_ns": moment} for moment in count(time_ns()))
        return await insert_new(self._runs, [{"_id": run.run_id} | run_fields(run) | next(places) for run in runs])

    async def save(self, before: Run, after: Run, *, alone: bool = False) -> bool:
        """Stores the change unless someone else changed or deleted the run first. Safe to repeat.

        In a batch, a change that is stored and then at once changed again can look as if it was not stored. A caller
        that would then make it a second time saves it `alone`.
        """
        if replaces_response := 0 < len(before.calls) < len(after.calls):
            await self.journal.append_latest(before)
        saved = await self._saver.save(before, after, alone=alone)
        wrote_elsewhere = replaces_response or before.journaled or before.fans_out
        if wrote_elsewhere and not saved and not await self.existing([before.run_id]):
            for store in (self.journal, self.items):  # its task's purge may be past them
                await store.delete_runs([before.task_id], [before.run_id])
        return saved

    async def apply(self, run_ids: Sequence[str], transition: Callable[[Run], Run]) -> list[tuple[str, str]]:
        """Stores the transition of each run, again if someone else changes it first. Returns task and run ids."""
        applied = []

        async def to_one(run_id: str) -> None:
            while run := await self.find(run_id):
                if (after := transition(run)) is run or await self.save(run, after):
                    applied.append((run.task_id, run_id))
                    return

        for start in range(0, len(run_ids), APPLIED_AT_ONCE):
            await asyncio.gather(*map(to_one, run_ids[start : start + APPLIED_AT_ONCE]))
        return applied

    async def ask_to_cancel(self, run: Run, by: str) -> bool:
        """Leaves word for the worker that holds the run's lease."""
        current = {"_id": run.run_id, "version": run.version, "cancelled_by": None}
        return bool((await self._runs.update_one(current, {"$set": {"cancelled_by": by}})).matched_count)

    async def conversation(self, run: Run, most_follow_ups: int) -> list[Run]:
        """The run that began this conversation, and the latest others that answered or used a tool. Oldest first."""
        if not (root := await self._runs.find_one({"_id": run.conversation.root_run_id}, {"events": False})):
            return []
        follow_ups = {
            "task_id": run.task_id,
            "started_at": {"$gte": root["started_at"]},  # keeps the search off the task's older runs
            "root_run_id": run.conversation.root_run_id,
            "_id": {"$nin": [run.run_id, run.conversation.root_run_id]},
            "$or": [{"response_full": {"$ne": None}}, {"events.0": {"$exists": True}}],
        }
        latest = self._runs.find(follow_ups, {"events": False}, sort=NEWEST_FIRST, limit=most_follow_ups)
        return [read_run(each) for each in [root, *reversed(await latest.to_list(None))]]

    async def left_with_earlier_owner(self, task: Task) -> list[str]:
        """The ids of the task's runs that are in its queue or need review, and belong to someone else."""
        theirs = {"task_id": task.id, "workspace": {"$ne": task.workspace}}
        open_runs = ((IN_QUEUE, QUEUE_INDEX), (IN_REVIEW, UNSUCCESSFUL_INDEX))
        found = [self._runs.find(which | theirs, ["_id"], hint=index) for which, index in open_runs]
        return list(dict.fromkeys([run["_id"] for each in found async for run in each]))

    async def others_of_burst(self, run: Run, key: str) -> list[Run]:
        """The other runs in its partition that are being debounced under the same key, without their content."""
        alike = {"task_id": run.task_id, "lane": run.scheduling.partition, "burst.key": key}
        query = IN_QUEUE | alike | {"_id": {"$ne": run.run_id}}
        found = self._runs.find(query, WITHOUT_CONTENT, hint=QUEUE_INDEX, sort=QUEUE_ORDER)
        return [read_run(document) async for document in found]

    async def pass_on_superseded(self, older: Sequence[Run], newest: str, since: datetime) -> None:
        """The runs that these had superseded now name the newest, so that each names the one that runs in the end."""
        recent = {"task_id": older[0].task_id, "started_at": {"$gte": since - CLOCK_SKEW}}
        theirs = recent | {"superseded_by": {"$in": [run.run_id for run in older]}}
        await self._runs.update_many(theirs, {"$set": {"superseded_by": newest}})

    async def with_hooks_due(self, limit: int) -> list[str]:
        due = {"hooks_due_at": {"$gt": EPOCH, "$lte": now()}}
        return [each["_id"] async for each in self._runs.find(due, ["_id"], sort=[("hooks_due_at", 1)], limit=limit)]

    async def delete_history(self, task_id: str, until: datetime) -> None:
        """Later runs are those of a new task with the same id."""
        await self.journal.delete_history(task_id, until)
        await self.items.delete_history(task_id, until)
        await self._runs.delete_many({"task_id": task_id, "started_at": {"$not": {"$gt": until}}})

    async def close_abandoned(self) -> int:
        """Closes the runs that CAIPE's own service left `running` when it stopped."""
        closed = {
            "status": State.NEEDS_REVIEW.status,
            "state": State.NEEDS_REVIEW,
            "reason": Reason.OUTCOME_UNKNOWN,
            "error": "The previous service stopped during this run. The agent may have acted.",
            "finished_at": now(),
        }
        with pymongo.timeout(600):  # there may be many, since CAIPE never closed or removed one
            return (await self._runs.update_many(ABANDONED, {"$set": closed})).modified_count
