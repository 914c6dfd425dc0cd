"""Who did what. The record holds names and ids but no values, and outlives what it speaks of.

There are no transactions, so an action stores its entry first and confirms it afterwards. A crash in between leaves the
entry unconfirmed, and loses none. If a retry then makes the same change, its entry takes that one's place.
"""

import secrets
import time
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any, Literal

import structlog
from pydantic import BaseModel, Field
from pymongo import DeleteMany, IndexModel, UpdateMany, UpdateOne
from pymongo.errors import PyMongoError

from app.definitions.tasks.authors import Author
from app.kit.clock import now
from app.kit.errors import Refusal
from app.kit.identity.access import GROUP, Scope
from app.kit.identity.caller import Caller
from app.kit.ids import digest
from app.kit.storage.mongo import Database, Document, create_indexes, expire

log = structlog.get_logger()

Actor = Caller | Literal["cascade", "temporal"]  # these two channels do not say who


class AuditEntry(BaseModel):
    id: str = Field(default_factory=lambda: f"{time.time_ns():016x}{secrets.token_hex(4)}")  # sorts by time
    at: datetime = Field(default_factory=now)
    action: str = Field(description="The name of the API's operation, such as update_task.")
    actor: str | None = Field(None, description="Null when the channel does not say who.")
    via: Literal["api", "cascade", "temporal"]
    confirmed: bool = Field(True, description="False if the action is under way, or was cut off and may have happened.")
    task_id: str | None = None
    run_id: str | None = None
    playbook_id: str | None = None
    approval_id: str | None = None
    delivery_id: str | None = None
    decision: str | None = None
    fields: list[str] = Field([], description="The names of the fields that changed.")


class AuditTrail:
    def __init__(self, database: Database, retention_days: int) -> None:
        self._entries = database.collection("autonomous_audit")
        self._retention_days = retention_days

    async def prepare(self) -> None:
        await expire(self._entries, "at", self._retention_days * 86400)
        newest_first = (IndexModel([(field, 1), ("_id", -1)]) for field in ("owners", "task_id", "playbook_id"))
        await create_indexes(self._entries, *newest_first, IndexModel("subject", sparse=True))

    @asynccontextmanager
    async def recording(
        self,
        actor: Actor,
        action: str,
        owners: Iterable[str | None],
        subject: str,
        version: object = None,
        **facts: Any,
    ) -> AsyncIterator[AuditEntry]:
        """Around the write that changes `subject` from `version`. The block sets `confirmed` if that write was made."""
        entry = AuditEntry(confirmed=False, **author_of(actor, action)._asdict(), **facts)
        readers = sorted({owner.lower() for owner in owners if owner})
        change = {"subject": subject, "change": digest([action, entry.actor, str(version)])}
        await self._entries.insert_one({"_id": entry.id, "owners": readers} | entry.model_dump(exclude={"id"}) | change)
        try:
            yield entry
        except Refusal as refusal:
            if refusal.status < 500:  # after any other failure, the write may have been made
                await self._finish(entry, change)
            raise
        if entry.confirmed:
            log.info("audit", **entry.model_dump(exclude_defaults=True, exclude={"at"}), owners=readers)
        await self._finish(entry, change)

    async def leave_to(self, team: str | None, **subject: str) -> None:
        """A team finds entries through its tasks and playbooks. Those of a deleted one have to name the team."""
        if team:
            await self._entries.update_many(subject, {"$addToSet": {"owners": GROUP + team}})

    async def mentions(self, **subject: str) -> bool:
        return await self._entries.find_one(subject, ["_id"]) is not None

    async def page(
        self,
        scope: Scope | None,
        held: Mapping[str, Collection[str]],
        matching: Document,
        before: str | None,
        limit: int,
    ) -> list[AuditEntry]:
        """`held` has the ids of what the scope's teams have now, under `task_id` and `playbook_id`."""
        conditions = matching | {"_id": before and {"$lt": before}}
        query = {name: value for name, value in conditions.items() if value}
        if scope:
            readers = [*([scope.owner.lower()] if scope.owner else []), *(GROUP + team for team in scope.teams)]
            query["$or"] = [{field: {"$in": list(ids)}} for field, ids in {"owners": readers, **held}.items() if ids]
        found = self._entries.find(query, sort=[("_id", -1)], limit=limit)
        return [AuditEntry(id=each["_id"], **each) async for each in found]

    async def _finish(self, entry: AuditEntry, change: Document) -> None:
        """The action is over by now, so a failure here must not make its caller repeat it."""
        earlier_tries = DeleteMany(change | {"_id": {"$lt": entry.id}})
        confirm = UpdateOne({"_id": entry.id}, {"$set": {"confirmed": True}})
        # The subject has moved on, so no later action is a retry of these, even if it is deleted and made again.
        close = UpdateMany(
            {"subject": change["subject"], "_id": {"$lte": entry.id}}, {"$unset": dict.fromkeys(change, "")}
        )
        try:
            if entry.confirmed:
                await self._entries.bulk_write([earlier_tries, confirm, close])
            else:
                await self._entries.delete_one({"_id": entry.id})
        except PyMongoError as error:
            log.error("audit_not_stored", id=entry.id, error=type(error).__name__)


class NoAudit(AuditTrail):
    """Adds nothing to the trail: for a dry run, and for what the service does of its own accord."""

    def __init__(self, trail: AuditTrail) -> None:
        self._entries = trail._entries

    @asynccontextmanager
    async def recording(self, actor: Actor, action: str, *_: Any, **__: Any) -> AsyncIterator[AuditEntry]:
        yield AuditEntry(action=action, via="api")


def author_of(actor: Actor, action: str) -> Author:
    return Author(actor.email, "api", action) if isinstance(actor, Caller) else Author(None, actor, action)
