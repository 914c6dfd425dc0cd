"""The deliveries that started no run. An accepted one is not written here: its run is its record."""

import asyncio
import uuid
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from datetime import datetime, timedelta
from functools import partial
from typing import Literal, get_args

import structlog
from pymongo import IndexModel, UpdateOne
from pymongo.errors import PyMongoError

from app.kit.clock import now
from app.kit.concurrency.background import Background, OnDemand, for_each
from app.kit.concurrency.batching import Batcher
from app.kit.ids import derived_id
from app.kit.metrics import Metrics
from app.kit.settings import Settings
from app.kit.storage.mongo import (
    Collection,
    Database,
    Document,
    create_indexes,
    encoded,
    expire,
    promptly,
    through_outages,
    unjournaled,
)
from app.runs.models import RawDelivery
from app.runs.storage.deliveries import DeliveryFilter
from app.senders.delivery import Claim
from app.triggers.deliveries.models import DeliveryOutcome, LoggedDelivery, OutcomeKind, StoredDelivery

log = structlog.get_logger()

FLUSH_SECONDS = 1.0
MOST_OWED_READ = 2000
NEWEST_FIRST = [("received_at", -1), ("_id", -1)]
OWED: Document = {"shelf": "owed"}  # `shelf` is the stored name of an entry's category

# Each category is trimmed by itself, so that noise cannot push out a delivery that is owed a replay.
Category = Literal["owed", "declined", "counts"]


class DeliveryLog:
    def __init__(self, database: Database, settings: Settings, metrics: Metrics, background: Background) -> None:
        self._entries = database.collection("autonomous_deliveries")
        # One write at a time, so that a flood of refusals cannot crowd other owners' runs out of MongoDB.
        self._journaled = Batcher(partial(_write_all, self._entries))
        self._unjournaled = Batcher(partial(_write_all, unjournaled(self._entries)))
        self.age = timedelta(days=settings.delivery_log_ttl_days)
        self._most_entries, self._most_bytes = settings.delivery_log_max_entries, settings.delivery_log_max_bytes
        self._counter = metrics.counter(
            "deliveries",
            "Deliveries to tasks that exist, by what became of them.",
            outcome=[*get_args(OutcomeKind), "unverified"],
        )
        self._counts: Counter[tuple[str, OutcomeKind, str]] = Counter()
        self._grown: set[tuple[str, Category]] = set()
        self._flushing = OnDemand(self._flush, background)

    async def prepare(self) -> None:
        await expire(self._entries, "received_at", int(self.age.total_seconds()))
        await create_indexes(
            self._entries,
            IndexModel(["task_id", *NEWEST_FIRST, "shelf", "size"]),
            IndexModel(["shelf", "received_at"], partialFilterExpression=OWED),
        )

    async def record(self, task_id: str, outcome: DeliveryOutcome, raw: RawDelivery, claim: Claim | None) -> None:
        """A sender's retries of a delivery that is over capacity share one entry."""
        self._counter.labels(outcome.kind).inc()
        if outcome.kind == "accepted":
            return
        over_capacity = outcome.kind == "over_capacity"
        category: Category = "owed" if over_capacity and outcome.refusal else "declined"
        kept = raw.model_dump(exclude={"body"} if outcome.kind == "duplicate" else None)
        entry = _entry(task_id, outcome, category) | {
            "context": kept,
            "size": (len(raw.body) if "body" in kept else 0) + len(raw.content_type),
            "claim": asdict(claim) if claim else None,
        }
        entry_id = derived_id("delivery", claim.key) if over_capacity and claim else str(uuid.uuid4())
        try:
            await promptly(self._write(entry_id, entry, 1, durably=bool(outcome.refusal)))
        except PyMongoError as error:
            if outcome.refusal:  # its owner is promised that it can be replayed
                raise
            log.warning("delivery_not_logged", task_id=task_id, error=type(error).__name__)
        self._grown.add((task_id, category))
        self._flushing.ensure()

    def count(self, task_id: str, reason: str, kind: OutcomeKind = "rejected") -> None:
        """For a request of which nothing is kept. A stranger must not choose `task_id` or `reason`."""
        self._counts[task_id, kind, reason] += 1
        self._counter.labels("unverified" if kind == "rejected" else kind).inc()
        self._flushing.ensure()

    async def newest(
        self, which: DeliveryFilter, outcomes: list[OutcomeKind], limit: int, *, with_body: bool
    ) -> list[StoredDelivery]:
        query = which.query | ({"outcome": {"$in": outcomes}} if outcomes else {})
        found = self._entries.find(query, None if with_body else {"context.body": False}, sort=NEWEST_FIRST)
        return [_read(entry) async for entry in found.limit(limit)]

    async def owed(self, since: datetime) -> list[Claim]:
        """The keys of the newest deliveries that were refused for lack of room."""
        found = self._entries.find(OWED | {"received_at": {"$gte": since}}, ["task_id", "claim"])
        return [_claim(entry) async for entry in found.sort("received_at", -1).limit(MOST_OWED_READ)]

    async def totals(self, task_ids: Iterable[str], since: datetime, most_entries: int) -> Counter[str]:
        """By outcome."""
        query = {"task_id": {"$in": list(task_ids)}, "received_at": {"$gte": since}}
        totals: Counter[str] = Counter()
        async for entry in self._entries.find(query, ["outcome", "count"], limit=most_entries):
            totals[entry["outcome"]] += entry["count"]
        return totals

    async def delete_for(self, task_id: str, until: datetime) -> None:
        await self._entries.delete_many({"task_id": task_id, "received_at": {"$lte": until}})

    async def _write(self, entry_id: str, entry: Document, count: int, *, durably: bool = False) -> None:
        write = UpdateOne({"_id": entry_id}, {"$set": encoded(entry), "$inc": {"count": count}}, upsert=True)
        await (self._journaled if durably else self._unjournaled).submit(write)

    async def _flush(self) -> None:
        while self._counts or self._grown:
            await asyncio.sleep(FLUSH_SECONDS)
            counts, self._counts = self._counts, Counter()
            await for_each(counts.items(), self._add_count)
            grown, self._grown = self._grown, set()
            await for_each(grown, self._trim)

    async def _add_count(self, counted: tuple[tuple[str, OutcomeKind, str], int]) -> None:
        (task_id, kind, reason), count = counted
        entry = _entry(task_id, DeliveryOutcome(kind, reason=reason), "counts")
        entry_id = derived_id("count", task_id, f"{entry['received_at']:%F %H}", reason)
        await through_outages(lambda: self._write(entry_id, entry, count))  # it may be the count of an outage's losses
        self._grown.add((task_id, "counts"))

    async def _trim(self, grown: tuple[str, Category]) -> None:
        task_id, category = grown
        newest_first = self._entries.find({"task_id": task_id, "shelf": category}, ["size"], sort=[("received_at", -1)])
        size, surplus = 0, []
        for number, entry in enumerate(await newest_first.to_list(None), 1):
            size += entry["size"]
            if number > self._most_entries or size > self._most_bytes:
                surplus.append(entry["_id"])
        if surplus:
            await unjournaled(self._entries).delete_many({"_id": {"$in": surplus}})


async def _write_all(entries: Collection, writes: list[UpdateOne]) -> list[None]:
    await entries.bulk_write(writes)
    return [None] * len(writes)


def _entry(task_id: str, outcome: DeliveryOutcome, category: Category) -> Document:
    told = {"outcome": outcome.kind, "reason": outcome.reason, "run_id": outcome.run_id}
    return {"task_id": task_id, "shelf": category, "received_at": now(), "size": 0} | told


def _read(entry: Document) -> StoredDelivery:
    kept = entry.get("context") or {}
    return StoredDelivery(
        LoggedDelivery.model_validate(entry | kept | {"id": entry["_id"]}),
        RawDelivery(**kept) if kept.get("body") is not None else None,
        None if entry["outcome"] == "duplicate" else _claim(entry),
    )


def _claim(entry: Document) -> Claim:
    """A delivery without a key is given one, so that it runs once however often it is replayed."""
    if entry.get("claim"):
        return Claim(**entry["claim"])
    return Claim(f"{entry['task_id']}:replay:{entry['_id']}", entry["task_id"], {})
