"""The runs' collection, its indexes, and the conditions that a query must repeat to use a partial one."""

import re
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

from pymongo import IndexModel
from pymongo.collation import Collation

from app.kit.identity.access import Visible
from app.kit.storage.mongo import ANY_CASE, Database, Document, in_any_case
from app.runs.models import Run, State
from app.runs.storage.documents import read_run

EPOCH = datetime.fromtimestamp(0, UTC)

IN_QUEUE: Document = {"in_line": True}
IN_REVIEW: Document = {"state": State.NEEDS_REVIEW}
FROM_CAIPE: Document = {"state": None}  # its own service writes no `state`
ABANDONED = FROM_CAIPE | {"status": {"$in": ["pending", "running"]}}
ON_SCHEDULE: Document = {"trigger": "schedule", "backfilled": False}
LISTENING = IN_QUEUE | {"listens": True}
HAS_LISTENED: Document = {"in_line": False, "listens": True}
FINISHED_WITH_PAYLOAD: Document = {"in_line": False, "context.content_type": {"$gte": ""}}
SLOT_HOLDERS = re.compile("^slot/")  # the ids of documents that are only a lease, which a comparison holds
ONLY_RUNS: Document = {"_id": {"$not": SLOT_HOLDERS}}

# MongoDB stamps `position` itself, so a queue's order depends on no replica's clock.
# A compatible server may not, and there the time of the insert decides.
QUEUE_ORDER = [("position", 1), ("inserted_ns", 1)]
NEWEST_FIRST = [("started_at", -1), ("_id", -1)]
LAST_RECEIVED_FIRST = [("received_at", -1), ("_id", -1)]

QUEUE_INDEX = "line"
PENDING_INDEX = "pending"
REVIEW_INDEX = "owner_in_review"
UNSUCCESSFUL_INDEX = [("state", 1), *NEWEST_FIRST]
OCCURRENCE_INDEX = [("task_id", 1), ("scheduled_for", -1)]

# The queue's index holds these, so reading a queue opens no run's document.
QUEUE_FIELDS = ("_id", "queued_at", "state", "lane", "not_before", "begun", "version", "workspace")
WITHOUT_CONTENT = dict.fromkeys(("context", "events", "response_full"), False)

_UNSUCCESSFUL = {"state": {"$in": [state for state in State if state.finished and state is not State.SUCCESS]}}

INDEXES = (
    IndexModel([("task_id", 1), *NEWEST_FIRST]),
    IndexModel([("owner_id", 1), *NEWEST_FIRST], collation=ANY_CASE, name="owner_in_any_case"),
    IndexModel(NEWEST_FIRST),
    IndexModel([("task_id", 1), *LAST_RECEIVED_FIRST], partialFilterExpression={"received_at": {"$gte": EPOCH}}),
    IndexModel(
        [("in_line", 1), ("task_id", 1), *QUEUE_ORDER, *((field, 1) for field in QUEUE_FIELDS)],
        partialFilterExpression=IN_QUEUE,
        name=QUEUE_INDEX,
    ),
    IndexModel(
        ["in_line", "workspace", "task_id", "metered_bytes"], partialFilterExpression=IN_QUEUE, name=PENDING_INDEX
    ),
    IndexModel("lease.holds", unique=True, sparse=True),
    IndexModel([("state", 1), ("finished_at", 1)], partialFilterExpression=FINISHED_WITH_PAYLOAD),
    # A plain delivery that succeeds enters none of the rest, and so pays nothing for them.
    IndexModel(UNSUCCESSFUL_INDEX, partialFilterExpression=_UNSUCCESSFUL),
    IndexModel(
        [("state", 1), ("owner_id", 1), *NEWEST_FIRST],
        collation=ANY_CASE,
        partialFilterExpression=IN_REVIEW,
        name=REVIEW_INDEX,
    ),
    IndexModel([("status", 1), *NEWEST_FIRST], partialFilterExpression=FROM_CAIPE, name="from_caipe"),
    IndexModel(OCCURRENCE_INDEX, partialFilterExpression=ON_SCHEDULE),
    IndexModel([("parent_run_id", 1), *NEWEST_FIRST], partialFilterExpression={"parent_run_id": {"$gt": ""}}),
    IndexModel("slot_kept_until", sparse=True, expireAfterSeconds=0),  # no run has this field
    IndexModel("hooks_due_at", partialFilterExpression={"hooks_due_at": {"$gt": EPOCH}}),
    IndexModel([("listens", 1), ("workspace", 1)], partialFilterExpression=LISTENING),
    IndexModel(["listens", "state", "finished_at"], partialFilterExpression=HAS_LISTENED),
)


def among(visible: Visible | None) -> Document:
    """For a query that an index narrows by something else."""
    if visible is None:
        return {}
    own = [] if visible.owner is None else [{"owner_id": in_any_case(visible.owner)}]
    return {"$or": [*own, {"task_id": {"$in": list(visible.task_ids)}}]}


class RunCollection:
    """The base of each class that queries the runs."""

    def __init__(self, database: Database) -> None:
        self._runs = database.collection("autonomous_runs")

    async def _find_one(self, query: Document, projection: Document | None = None, **options: Any) -> Run | None:
        document = await self._runs.find_one(query, projection, **options)
        return read_run(document) if document else None

    async def _by_start(
        self, visible: Visible | None, query: Document, fields: Any, limit: int, *, oldest_first: bool = False
    ) -> list[Document]:
        """The owner's index ignores case, so no query can use it and the tasks' index too. Two are merged instead."""
        parts: list[tuple[Document, Collation | None]] = [] if visible else [(ONLY_RUNS, None)]
        if visible and visible.owner is not None:
            parts.append(({"owner_id": visible.owner}, ANY_CASE))
        if visible and visible.task_ids:
            parts.append(({"task_id": {"$in": list(visible.task_ids)}}, None))
        order = [(field, 1) for field, _ in NEWEST_FIRST] if oldest_first else NEWEST_FIRST
        found: list[Document] = []
        for whose, collation in parts:
            runs = self._runs.find(query | whose, fields, collation=collation, sort=order, batch_size=limit)
            found += await runs.limit(limit).to_list(None)
        if len(parts) > 1:
            once = {run["_id"]: run for run in found if isinstance(run.get("started_at"), datetime)}
            found = sorted(once.values(), key=itemgetter("started_at", "_id"), reverse=not oldest_first)
        return found[:limit]
