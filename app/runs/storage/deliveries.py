"""Runs as the records of accepted deliveries, for the delivery log."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from app.kit.storage.mongo import Document
from app.runs.models import RawDelivery, State
from app.runs.storage.indexes import LAST_RECEIVED_FIRST, RunCollection

FIELDS = ["received_at", "state", "error", "replay_of", "context.event", "context.headers"]


@dataclass(frozen=True)
class DeliveryFilter:
    """The log's own entries have the same fields, so this chooses among them too."""

    task_id: str
    since: datetime
    ids: list[str] | None = None
    before: tuple[datetime, str] | None = None  # when a delivery was received, and its id

    @property
    def query(self) -> Document:
        query: Document = {"task_id": self.task_id, "received_at": {"$gte": self.since}}
        if self.ids is not None:
            query["_id"] = {"$in": self.ids}
        if self.before:
            moment, its_id = self.before
            query["received_at"]["$lte"] = moment
            query["$or"] = [{"received_at": {"$lt": moment}}, {"_id": {"$lt": its_id}}]
        return query


class AcceptedDelivery(NamedTuple):
    run_id: str
    received_at: datetime
    state: State
    error: str | None
    replay_of: str | None
    event: str | None
    headers: dict[str, str]


class AcceptedDeliveries(RunCollection):
    async def newest(self, which: DeliveryFilter, limit: int) -> list[AcceptedDelivery]:
        return [
            _accepted(run) async for run in self._runs.find(which.query, FIELDS, sort=LAST_RECEIVED_FIRST, limit=limit)
        ]

    async def context(self, task_id: str, run_id: str) -> RawDelivery | None:
        run = await self._runs.find_one({"_id": run_id, "task_id": task_id}, ["context"]) or {}
        context = run.get("context") or {}
        return RawDelivery(**context) if context.get("body") is not None else None


def _accepted(run: Document) -> AcceptedDelivery:
    context = run.get("context") or {}
    return AcceptedDelivery(
        run_id=run["_id"],
        received_at=run["received_at"],
        state=run["state"],
        error=run.get("error"),
        replay_of=run.get("replay_of"),
        event=context.get("event"),
        headers=context.get("headers", {}),
    )
