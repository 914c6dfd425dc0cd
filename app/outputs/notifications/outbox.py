"""Notifications that are still to be sent, one row for each destination."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from pymongo import IndexModel

from app.definitions.tasks.models import Task
from app.kit.clock import now
from app.kit.ids import derived_id
from app.kit.storage.mongo import Database, Document, create_indexes, expire, insert_new
from app.outputs.notifications import notices
from app.outputs.notifications.notices import Notice

KEPT_FOR = timedelta(days=7)  # a row that was sent stays, so that the same notice is not queued again


@dataclass(frozen=True)
class Notification:
    id: str
    to: str
    owner_id: str | None
    task_id: str
    notice: Document  # read when it is sent, so that a damaged one fails alone
    tries: int
    queued_at: datetime


class Outbox:
    def __init__(self, database: Database) -> None:
        self._rows = database.collection("autonomous_notifications")

    async def prepare(self) -> None:
        await expire(self._rows, "queued_at", int(KEPT_FOR.total_seconds()))
        await create_indexes(self._rows, IndexModel([("state", 1), ("due_at", 1)]))

    async def add(self, notice: Notice, task: Task, names: Sequence[str]) -> None:
        """A destination that already has a row for the occasion gets no second one."""
        moment = now()
        occasion = (task.id, notice.event, notice.approval_id or notice.run_id, notice.at.timestamp())
        row: Document = {"task_id": task.id, "owner_id": task.owner_id, "notice": notice.model_dump()}
        row |= {"state": "pending", "tries": 0, "queued_at": moment, "due_at": moment}
        ids = {derived_id("notice", *occasion, to.lower() if "@" in to else to): to for to in names}
        if ids:
            await insert_new(self._rows, [{"_id": row_id, "to": to, **row} for row_id, to in ids.items()])

    async def note_pause(self, task: Task) -> None:
        """Safe to repeat for as long as the pause lasts."""
        if (notice := notices.of_pause(task)) and now() - notice.at < KEPT_FOR:
            await self.add(notice, task, notices.destinations_for(task, "pause"))

    async def lease(self, lifetime: timedelta, most: int) -> list[Notification]:
        """A lease only postpones the next try, so what a lost worker held comes due again by itself."""
        due = self._rows.find({"state": "pending", "due_at": {"$lte": now()}}, sort=[("due_at", 1)], limit=most)
        leased = []
        for row in await due.to_list(None):
            tries = row["tries"] + 1
            lease = {"$set": {"tries": tries, "due_at": now() + lifetime}}
            unleased = {"_id": row["_id"], "state": "pending", "tries": row["tries"]}
            if (await self._rows.update_one(unleased, lease)).matched_count:
                stored = {name: row[name] for name in ("to", "owner_id", "task_id", "notice", "queued_at")}
                leased.append(Notification(id=row["_id"], tries=tries, **stored))
        return leased

    async def postpone(self, notification: Notification, until: datetime, problem: str) -> None:
        still_ours = {"_id": notification.id, "tries": notification.tries}
        await self._rows.update_one(still_ours, {"$set": {"due_at": until, "problem": problem}})

    async def close(self, notification: Notification, problem: str | None = None) -> None:
        closed = {"state": "abandoned" if problem else "sent", "problem": problem, "notice": None}
        await self._rows.update_one({"_id": notification.id}, {"$set": closed})
