"""Runs in MongoDB."""

import asyncio
from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta
from itertools import count
from time import time_ns

import pymongo
from bson import Timestamp
from pymongo import IndexModel

from app.kit.clock import now
from app.kit.errors import NotFound
from app.kit.storage.lookups import Lookups
from app.kit.storage.mongo import ANY_CASE, Database, Document, create_indexes, insert_new
from app.runs.models import Reason, Run, State
from app.runs.storage.documents import read_run, run_fields
from app.runs.storage.saving import Saver

IN_QUEUE: Document = {"in_line": True}
QUEUE_INDEX = "line"
PENDING_INDEX = "pending"
IN_REVIEW: Document = {"state": State.NEEDS_REVIEW}
REVIEW_INDEX = "owner_in_review"
CLOCK_SKEW = timedelta(minutes=1)
FROM_CAIPE: Document = {"state": None}  # its own service writes no `state`
ABANDONED = FROM_CAIPE | {"status": {"$in": ["pending", "running"]}}
UNSUCCESSFUL = {"state": {"$in": [state for state in State if state.finished and state is not State.SUCCESS]}}
LEASED = {"lease.holds": {"$regex": "^slot "}}
SEATED = {"lease.seat": {"$gt": ""}}
HOOKS_DUE: Document = {"hooks_due_at": {"$gt": datetime.fromtimestamp(0, UTC)}}
ON_SCHEDULE = {"trigger": "schedule", "backfilled": False}
# MongoDB stamps `position` itself, so the order of a line does not depend on any replica's clock.
# A compatible server may not, and there the time of the insert decides.
QUEUE_ORDER = [("position", 1), ("inserted_ns", 1)]
NEWEST_FIRST = [("started_at", -1), ("_id", -1)]
UNSUCCESSFUL_INDEX = [("state", 1), *NEWEST_FIRST]
BY_OCCURRENCE = [("task_id", 1), ("scheduled_for", -1)]
WITHOUT_CONTENT = dict.fromkeys(("context", "events", "response_full", "earlier_responses"), False)


def no_such_run() -> NotFound:
    return NotFound("There is no such run.")


class RunStore:
    def __init__(self, database: Database) -> None:
        self._runs = database.runs
        self._lookups = Lookups(database.runs)
        self._saver = Saver(database.runs)

    async def prepare(self) -> None:
        # With these in the index, reading a line opens no run's document.
        in_entry = ("_id", "queued_at", "state", "lane", "not_before", "begun", "version", "workspace")
        await create_indexes(
            self._runs,
            IndexModel([("task_id", 1), *NEWEST_FIRST]),
            IndexModel([("owner_id", 1), *NEWEST_FIRST], collation=ANY_CASE, name="owner_in_any_case"),
            IndexModel(NEWEST_FIRST),
            IndexModel(  # for an inbox, which asks often and mostly finds nothing
                [("state", 1), ("owner_id", 1), *NEWEST_FIRST],
                collation=ANY_CASE,
                partialFilterExpression=IN_REVIEW,
                name=REVIEW_INDEX,
            ),
            # A run that succeeds enters neither of these two, and so pays nothing for them.
            IndexModel(UNSUCCESSFUL_INDEX, partialFilterExpression=UNSUCCESSFUL),
            IndexModel([("status", 1), *NEWEST_FIRST], partialFilterExpression=FROM_CAIPE, name="from_caipe"),
            IndexModel(
                [("in_line", 1), ("task_id", 1), *QUEUE_ORDER, *((field, 1) for field in in_entry)],
                partialFilterExpression=IN_QUEUE,
                name=QUEUE_INDEX,
            ),
            IndexModel(
                ["in_line", "workspace", "task_id", "metered_bytes"],
                partialFilterExpression=IN_QUEUE,
                name=PENDING_INDEX,
            ),
            IndexModel(BY_OCCURRENCE, partialFilterExpression=ON_SCHEDULE),
            IndexModel([("parent_run_id", 1), *NEWEST_FIRST], partialFilterExpression={"parent_run_id": {"$gt": ""}}),
            IndexModel("hooks_due_at", partialFilterExpression=HOOKS_DUE),
            IndexModel("lease.holds", unique=True, sparse=True),
        )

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
        if document := await self._runs.find_one({"_id": run_id, "task_id": task_id}, WITHOUT_CONTENT):
            return read_run(document)
        raise no_such_run()

    async def existing(self, run_ids: Collection[str], condition: Document | None = None) -> set[str]:
        query = {"_id": {"$in": list(run_ids)}} | (condition or {})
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

    async def save(self, before: Run, after: Run) -> bool:
        """Stores the change unless someone else changed or deleted the run first. Safe to repeat."""
        return await self._saver.save(before, after)

    async def ask_to_cancel(self, run: Run, by: str) -> bool:
        """Leaves word for the worker that holds the run's lease."""
        current = {"_id": run.run_id, "version": run.version, "cancelled_by": None}
        return bool((await self._runs.update_one(current, {"$set": {"cancelled_by": by}})).matched_count)

    async def waiting_for_approval(self, owner: str | None, task_id: str | None, after: str, limit: int) -> list[Run]:
        named = {"workspace": owner and owner.lower(), "task_id": task_id}
        query = IN_QUEUE | {"state": State.WAITING_APPROVAL, "_id": {"$gt": after}}
        query["approvals"] = {"$elemMatch": {"status": "pending", "expires_at": {"$gt": now()}}}
        query |= {field: value for field, value in named.items() if value is not None}
        found = self._runs.find(query, WITHOUT_CONTENT, hint=QUEUE_INDEX, sort=[("_id", 1)], limit=limit)
        return [read_run(document) async for document in found]

    async def first_in_queue(self, task_id: str, lane: str | None = None) -> Run | None:
        which = IN_QUEUE | {"task_id": task_id} | ({"lane": lane} if lane else {})
        document = await self._runs.find_one(which, hint=QUEUE_INDEX, sort=QUEUE_ORDER)
        return read_run(document) if document else None

    async def permits_taken(self, task_id: str) -> list[str]:
        return await self._runs.distinct("lease.seat", IN_QUEUE | SEATED | {"task_id": task_id, "state": State.RUNNING})

    async def others_of_burst(self, run: Run, key: str) -> list[Run]:
        """The runs behind this one in its lane that are being debounced under the same key, without their content."""
        query = IN_QUEUE | {"task_id": run.task_id, "lane": run.lane, "burst.key": key, "_id": {"$ne": run.run_id}}
        found = self._runs.find(query, WITHOUT_CONTENT, hint=QUEUE_INDEX, sort=QUEUE_ORDER)
        return [read_run(document) async for document in found]

    async def pass_on_superseded(self, older: Sequence[Run], heir: str, since: datetime) -> None:
        """The runs that these had superseded now name their heir, so that each names the one that runs in the end."""
        recent = {"task_id": older[0].task_id, "started_at": {"$gte": since - CLOCK_SKEW}}
        theirs = recent | {"superseded_by": {"$in": [run.run_id for run in older]}}
        await self._runs.update_many(theirs, {"$set": {"superseded_by": heir}})

    async def has_scheduled_run_waiting(self, task_id: str, before: datetime) -> bool:
        waiting = IN_QUEUE | {"task_id": task_id, "state": State.QUEUED, "scheduled_for": {"$lt": before}} | ON_SCHEDULE
        return await self._runs.find_one(waiting, ["_id"], hint=QUEUE_INDEX) is not None

    async def last_occurrence(self, task_id: str) -> tuple[datetime, State] | None:
        """The latest that has a record, as a run or as skipped."""
        theirs, fields = {"task_id": task_id} | ON_SCHEDULE, ["scheduled_for", "state"]
        last = await self._runs.find_one(theirs, fields, sort=[("scheduled_for", -1)], hint=BY_OCCURRENCE)
        return (last["scheduled_for"], State(last["state"])) if last else None

    async def skipped_until(self, task_id: str, occurrence: datetime) -> Run | None:
        """The record of skipped fires that ends with this occurrence."""
        record = {"task_id": task_id, "scheduled_for": occurrence, "missed_since": {"$ne": None}} | ON_SCHEDULE
        document = await self._runs.find_one(record, hint=BY_OCCURRENCE)
        return read_run(document) if document else None

    async def last_start_by_caipe(self, task_id: str, since: datetime) -> datetime | None:
        theirs = {"task_id": task_id, "started_at": {"$gt": since}, "version": None}
        last = await self._runs.find_one(theirs, ["started_at"], sort=NEWEST_FIRST)
        return last["started_at"] if last else None

    async def with_hooks_due(self, limit: int) -> list[str]:
        due = {"hooks_due_at": HOOKS_DUE["hooks_due_at"] | {"$lte": now()}}
        return [each["_id"] async for each in self._runs.find(due, ["_id"], sort=[("hooks_due_at", 1)], limit=limit)]

    async def note_hooks(self, run: Run, failed: list[str], due_at: datetime | None) -> None:
        """Leaves the version alone, since a worker may hold the run's lease."""
        noted = {"failed_hooks": failed, "hooks_due_at": due_at}
        await self._runs.update_one({"_id": run.run_id, "version": run.version}, {"$set": noted})

    async def delete_queued(self, task_id: str) -> None:
        await self._runs.delete_many(IN_QUEUE | {"task_id": task_id})

    async def delete_history(self, task_id: str, until: datetime) -> None:
        """Later runs are those of a new task with the same id."""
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
