"""What each task has spent on models, by day, owner and agent. It outlives the runs, and the task.

Each process has rows of its own, and writes their totals and never an increment. So a write can be repeated, no two
processes meet in a row, and the rows grow with the days and not with the calls.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, Literal

from pymongo import IndexModel, UpdateOne

from app.agents.usage import Usage
from app.kit.clock import now
from app.kit.concurrency.batching import Batcher
from app.kit.identity.access import Visible
from app.kit.ids import digest
from app.kit.storage.mongo import Database, Document, aggregate, create_indexes, expire, replicated, through_outages

RETENTION = timedelta(days=400)

Dimension = Literal["day", "task_id", "owner_id", "agent"]


@dataclass(frozen=True)
class Spender:
    task_id: str
    task_name: str
    owner_id: str | None  # in lower case
    agent: str


@dataclass(frozen=True)
class UsageQuery:
    since: date
    until: date  # included
    task_id: str | None = None
    owner_id: str | None = None
    agent: str | None = None
    visible: Visible | None = None


@dataclass(frozen=True)
class Subtotal:
    key: dict[Dimension, Any]
    task_name: str  # the latest
    usage: Usage


class Ledger:
    def __init__(self, database: Database) -> None:
        self._rows = replicated(database.collection("autonomous_usage"))  # saving the run carries them to disk
        self._writes = Batcher(self._write)
        self._begin(now().date())

    async def prepare(self) -> None:
        await create_indexes(self._rows, IndexModel(["task_id", "day"]), IndexModel(["owner_id", "day"]))
        await expire(self._rows, "day", int(RETENTION.total_seconds()))

    async def record(self, spender: Spender, usage: Usage) -> None:
        """Waits out an outage. Should it fail or be cancelled, the spender's next record that day makes up for it."""
        if (today := now().date()) != self._day:
            self._begin(today)
        total = self._totals[spender] = usage + self._totals.get(spender)
        names = vars(spender) | {"day": _start_of(today)}
        # With $max, a write that was given up and arrives late undoes nothing.
        change = {"$set": names, "$max": vars(total)}
        await self._writes.submit((digest([self._writer, names]), change))

    async def mentions(self, task_id: str) -> bool:
        return await self._rows.find_one({"task_id": task_id}, ["_id"]) is not None

    async def rows(self, query: UsageQuery) -> list[tuple[date, Usage]]:
        """A day can have several. For as few as one task has, this is cheaper than an aggregation."""
        found = await self._rows.find(_matching(query)).to_list(None)
        return [(row["day"].date(), Usage.model_validate(row)) for row in found]

    async def subtotals(self, query: UsageQuery, *groupings: Sequence[Dimension]) -> list[Subtotal]:
        """For each grouping in turn, from one reading of the rows. In each, those that ended earliest come first."""
        sums = {name: {"$sum": f"${name}"} for name in Usage.model_fields}
        latest, in_order = {name: {"$last": f"${name}"} for name in ("day", "task_name")}, {"$sort": {"day": 1}}
        facets = {
            "_".join(by): [{"$group": {"_id": {name: f"${name}" for name in by}} | latest | sums}, in_order]
            for by in groupings
        }
        pipeline: list[Document] = [
            {"$match": _matching(query)},
            in_order,
            {"$facet": facets},
            # As one document, the result could be too large to send.
            {"$project": {"group": {"$concatArrays": [f"${name}" for name in facets]}}},
            {"$unwind": "$group"},
        ]
        found = [each["group"] for each in await aggregate(self._rows, pipeline)]
        return [Subtotal(each["_id"], each["task_name"], Usage.model_validate(each)) for each in found]

    def _begin(self, day: date) -> None:
        self._day, self._writer = day, secrets.token_hex(16)
        self._totals: dict[Spender, Usage] = {}

    async def _write(self, changes: list[tuple[str, Document]]) -> Sequence[None]:
        latest = [UpdateOne({"_id": row}, change, upsert=True) for row, change in dict(changes).items()]
        await through_outages(lambda: self._rows.bulk_write(latest, ordered=False))
        return [None] * len(changes)


def _matching(query: UsageQuery) -> Document:
    named = {"task_id": query.task_id, "owner_id": query.owner_id and query.owner_id.lower(), "agent": query.agent}
    match: Document = {name: value for name, value in named.items() if value is not None}
    if visible := query.visible:
        own = [{"owner_id": visible.owner.lower()}] if visible.owner else []
        match["$or"] = [*own, {"task_id": {"$in": list(visible.task_ids)}}]
    return match | {"day": {"$gte": _start_of(query.since), "$lte": _start_of(query.until)}}


def _start_of(day: date) -> datetime:
    return datetime.combine(day, time.min, UTC)
