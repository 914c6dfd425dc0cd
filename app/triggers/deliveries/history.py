"""Reading the delivery log: accepted deliveries from the runs, and all others from the log's own entries."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from pydantic import BaseModel, Field
from pymongo import IndexModel

from app.kit.clock import now
from app.kit.errors import BadRequest, NotFound
from app.kit.storage.mongo import Database, Document, create_indexes
from app.runs.admission.claims import ClaimStore
from app.runs.models import RawDelivery, State
from app.runs.storage.deliveries import AcceptedDelivery, DeliveryFilter
from app.runs.storage.store import RunStore
from app.senders.delivery import Claim
from app.triggers.deliveries.outcomes import OutcomeKind

NEWEST_FIRST = [("received_at", -1), ("_id", -1)]
FIELDS = ("task_id", "received_at", "outcome", "reason", "count", "claim", "run_id")
SUMMARY = (*FIELDS, "context.event", "context.headers")
OWED: Document = {"shelf": "owed"}
OWED_WINDOW = timedelta(days=1)
MOST_OWED_READ = 2000


class LoggedDelivery(BaseModel):
    id: str
    received_at: datetime = Field(description="Of the last request, if the entry stands for several.")
    outcome: OutcomeKind
    reason: str | None = None
    count: int = Field(1, description="How many requests the entry stands for.")
    run_id: str | None = Field(None, description="Also if the run came later, from a retry or a replay.")
    run_state: State | None = Field(None, description="Of an accepted delivery.")
    replay_of: str | None = None
    event: str | None = None
    headers: dict[str, str] = {}


@dataclass(frozen=True)
class StoredDelivery:
    summary: LoggedDelivery
    context: RawDelivery | None  # unless the body is gone, or was never kept
    claim: Claim | None  # of a delivery that started no run when it came


class DeliveryHistory:
    def __init__(self, database: Database, claims: ClaimStore, age: timedelta) -> None:
        self._runs = RunStore(database)
        self._entries = database.deliveries
        self._claims = claims
        self._age = age

    async def prepare(self) -> None:
        await create_indexes(self._entries, IndexModel(["shelf", "received_at"], partialFilterExpression=OWED))

    async def page(
        self, task_id: str, outcomes: list[OutcomeKind], after: str | None, limit: int
    ) -> list[LoggedDelivery]:
        """Newest first. No outcomes means all."""
        which = self._in_log(task_id)
        if after:
            if not (last := await self._newest(replace(which, ids=[after]), [], 1)):
                raise BadRequest("cursor: must be the id of the last delivery on the page before.")
            which = replace(which, before=(last[0].received_at, after))
        return await self._newest(which, outcomes, limit)

    async def oldest_first(self, task_id: str, ids: list[str]) -> list[str]:
        """Each id once. Those that are not in the log come last."""
        found = await self._newest(self._in_log(task_id, ids), [], len(ids))
        return list(dict.fromkeys([*(each.id for each in reversed(found)), *ids]))

    async def get(self, task_id: str, delivery_id: str) -> StoredDelivery:
        which = self._in_log(task_id, [delivery_id])
        entry = await self._entries.find_one(which.query) or {}
        found = await self._summaries([entry]) if entry else await self._accepted(which, 1)
        if not found:
            raise NotFound("The task's log has no such delivery. It may have expired.")
        summary, kept = found[0], entry.get("context") or {}
        context = RawDelivery(**kept) if kept.get("body") is not None else None
        if summary.run_id and summary.outcome in ("accepted", "duplicate"):  # its body is with the run
            context = await self._runs.deliveries.context(task_id, summary.run_id)
        return StoredDelivery(summary, context, _claim(entry))

    async def awaiting_replay(self) -> set[str]:
        """The tasks with a delivery of the last day that was over capacity, and has had no run since."""
        recent = OWED | {"received_at": {"$gte": now() - OWED_WINDOW}}
        fields = ["task_id", "outcome", "claim"]
        found = self._entries.find(recent, fields, sort=[("received_at", -1)], limit=MOST_OWED_READ)
        task_ids = {claim.key: claim.task_id async for entry in found if (claim := _claim(entry))}
        holders = await self._claims.holders(list(task_ids))
        return {task_id for key, task_id in task_ids.items() if key not in holders}

    async def has_run(self, run_id: str) -> bool:
        return bool(await self._runs.existing([run_id]))

    def _in_log(self, task_id: str, ids: list[str] | None = None) -> DeliveryFilter:
        return DeliveryFilter(task_id, now() - self._age, ids)

    async def _newest(self, which: DeliveryFilter, outcomes: list[OutcomeKind], limit: int) -> list[LoggedDelivery]:
        query = which.query | ({"outcome": {"$in": outcomes}} if outcomes else {})
        found = await self._summaries(
            await self._entries.find(query, SUMMARY, sort=NEWEST_FIRST, limit=limit).to_list(None)
        )
        if not outcomes or "accepted" in outcomes:
            found += await self._accepted(which, limit)
        return sorted(found, key=lambda each: (each.received_at, each.id), reverse=True)[:limit]

    async def _accepted(self, which: DeliveryFilter, limit: int) -> list[LoggedDelivery]:
        return [_summary_of_run(run) for run in await self._runs.deliveries.newest(which, limit)]

    async def _summaries(self, documents: list[Document]) -> list[LoggedDelivery]:
        keys = {document["_id"]: claim.key for document in documents if (claim := _claim(document))}
        holders = await self._claims.holders(list(keys.values()))
        return [_summary(document, holders.get(keys.get(document["_id"], ""))) for document in documents]


def _claim(document: Document) -> Claim | None:
    """A delivery that had no run may get one, however often it is retried or replayed. That takes a key."""
    if document.get("outcome") not in ("filtered", "rejected", "over_capacity"):
        return None
    if document.get("claim"):
        return Claim(**document["claim"])
    return Claim(f"{document['task_id']}:replay:{document['_id']}", document["task_id"], {})


def _summary(document: Document, later_run_id: str | None) -> LoggedDelivery:
    fields = document | (document.get("context") or {}) | {"id": document["_id"]}
    return LoggedDelivery.model_validate(fields | {"run_id": document["run_id"] or later_run_id})


def _summary_of_run(run: AcceptedDelivery) -> LoggedDelivery:
    reason = run.error if run.state == State.SKIPPED else None
    return LoggedDelivery(id=run.run_id, outcome="accepted", reason=reason, run_state=run.state, **run._asdict())
