"""Reading the delivery log: accepted deliveries from the runs, and all others from the log's own entries."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from pymongo import IndexModel

from app.kit.clock import now
from app.kit.errors import BadRequest, NotFound
from app.kit.storage.mongo import Database, Document, create_indexes
from app.runs.admission.claims import ClaimStore
from app.runs.models import Context, State
from app.senders.delivery import Claim
from app.triggers.deliveries.outcomes import OutcomeKind
from app.triggers.deliveries.schemas import LoggedDelivery

NEWEST_FIRST = [("received_at", -1), ("_id", -1)]
FIELDS = ("task_id", "received_at", "outcome", "reason", "count", "claim", "run_id", "state", "error", "replay_of")
SUMMARY = (*FIELDS, "context.event", "context.headers")
OWED: Document = {"shelf": "owed"}
OWED_WINDOW = timedelta(days=1)
MOST_OWED_READ = 2000


@dataclass(frozen=True)
class StoredDelivery:
    summary: LoggedDelivery
    context: Context | None  # unless the body is gone, or was never kept
    claim: Claim | None  # of a delivery that started no run when it came


class DeliveryHistory:
    def __init__(self, database: Database, claims: ClaimStore, age: timedelta) -> None:
        self._runs = database.runs
        self._entries = database.deliveries
        self._claims = claims
        self._age = age

    async def prepare(self) -> None:
        delivered = {"received_at": {"$gte": datetime.fromtimestamp(0, UTC)}}
        await create_indexes(self._runs, IndexModel([("task_id", 1), *NEWEST_FIRST], partialFilterExpression=delivered))
        await create_indexes(self._entries, IndexModel(["shelf", "received_at"], partialFilterExpression=OWED))

    async def page(
        self, task_id: str, outcomes: list[OutcomeKind], after: str | None, limit: int
    ) -> list[LoggedDelivery]:
        """Newest first. No outcomes means all."""
        query = self._in_log(task_id)
        if after:
            if not (last := await self._both(query | {"_id": after}, [], 1)):
                raise BadRequest("cursor: must be the id of the last delivery on the page before.")
            query["received_at"]["$lte"] = moment = last[0]["received_at"]
            query["$or"] = [{"received_at": {"$lt": moment}}, {"_id": {"$lt": after}}]
        return await self._summaries(await self._both(query, outcomes, limit))

    async def oldest_first(self, task_id: str, ids: list[str]) -> list[str]:
        """Each id once. Those that are not in the log come last."""
        found = await self._both(self._in_log(task_id) | {"_id": {"$in": ids}}, [], len(ids))
        return list(dict.fromkeys([*(document["_id"] for document in reversed(found)), *ids]))

    async def get(self, task_id: str, delivery_id: str) -> StoredDelivery:
        query, fields = self._in_log(task_id) | {"_id": delivery_id}, [*FIELDS, "context"]
        document = await self._entries.find_one(query, fields) or await self._runs.find_one(query, fields)
        if not document:
            raise NotFound("The task's log has no such delivery. It may have expired.")
        (summary,) = await self._summaries([document])
        context = document.get("context") or {}
        if summary.outcome == "duplicate":  # its body is with the first run
            first = await self._runs.find_one({"_id": summary.run_id, "task_id": task_id}, ["context"])
            context = (first or {}).get("context") or {}
        return StoredDelivery(
            summary, Context(**context) if context.get("body") is not None else None, _claim(document)
        )

    async def awaiting_replay(self) -> set[str]:
        """The tasks with a delivery of the last day that was over capacity, and has had no run since."""
        recent = OWED | {"received_at": {"$gte": now() - OWED_WINDOW}}
        fields = ["task_id", "outcome", "claim"]
        found = self._entries.find(recent, fields, sort=[("received_at", -1)], limit=MOST_OWED_READ)
        task_ids = {claim.key: claim.task_id async for entry in found if (claim := _claim(entry))}
        holders = await self._claims.holders(list(task_ids))
        return {task_id for key, task_id in task_ids.items() if key not in holders}

    async def has_run(self, run_id: str) -> bool:
        return await self._runs.find_one({"_id": run_id}, ["_id"]) is not None

    def _in_log(self, task_id: str) -> Document:
        return {"task_id": task_id, "received_at": {"$gte": now() - self._age}}

    async def _both(self, query: Document, outcomes: list[OutcomeKind], limit: int) -> list[Document]:
        chosen = {"outcome": {"$in": outcomes}} if outcomes else {}
        found = await self._entries.find(query | chosen, SUMMARY, sort=NEWEST_FIRST, limit=limit).to_list(None)
        if not outcomes or "accepted" in outcomes:
            found += await self._runs.find(query, SUMMARY, sort=NEWEST_FIRST, limit=limit).to_list(None)
        return sorted(found, key=lambda document: (document["received_at"], document["_id"]), reverse=True)[:limit]

    async def _summaries(self, documents: list[Document]) -> list[LoggedDelivery]:
        keys = {document["_id"]: claim.key for document in documents if (claim := _claim(document))}
        holders = await self._claims.holders(list(keys.values()))
        return [_summary(document, holders.get(keys.get(document["_id"], ""))) for document in documents]


def _claim(document: Document) -> Claim | None:
    """Such a delivery runs once, however often it is retried or replayed, so one without a key is given one."""
    if document.get("outcome") not in ("filtered", "rejected", "over_capacity"):
        return None
    if document.get("claim"):
        return Claim(**document["claim"])
    return Claim(f"{document['task_id']}:replay:{document['_id']}", document["task_id"], {})


def _summary(document: Document, later_run_id: str | None) -> LoggedDelivery:
    fields = document | (document.get("context") or {}) | {"id": document["_id"]}
    if "outcome" not in document:  # a run, whose `reason` is about something else
        skipped = document["error"] if document["state"] == State.SKIPPED else None
        fields |= {"outcome": "accepted", "reason": skipped, "run_state": document["state"]}
    return LoggedDelivery.model_validate(fields | {"run_id": document["run_id"] or later_run_id})
