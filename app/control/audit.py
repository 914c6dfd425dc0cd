"""The audit record in MongoDB. It holds names and ids but no values, and outlives what it speaks of."""

import secrets
import time
from collections.abc import Iterable
from datetime import datetime
from typing import Literal

import structlog
from pydantic import BaseModel, Field
from pymongo import IndexModel
from pymongo.errors import PyMongoError

from app.kit.clock import now
from app.kit.storage.mongo import Database, Document, create_indexes, expire

log = structlog.get_logger()


class Entry(BaseModel):
    id: str = Field(default_factory=lambda: f"{time.time_ns():016x}{secrets.token_hex(4)}")  # sorts by time
    at: datetime = Field(default_factory=now)
    action: str = Field(description="The name of the API's operation, such as update_task.")
    actor: str | None = Field(None, description="Null when the channel does not say who.")
    via: Literal["api", "cascade", "temporal"]
    task_id: str | None = None
    run_id: str | None = None
    playbook_id: str | None = None
    approval_id: str | None = None
    delivery_id: str | None = None
    decision: str | None = None
    fields: list[str] = Field([], description="The names of the fields that changed.")


class AuditTrail:
    def __init__(self, database: Database, retention_days: int) -> None:
        self._entries = database.audit
        self._retention_days = retention_days

    async def prepare(self) -> None:
        await expire(self._entries, "at", self._retention_days * 86400)
        await create_indexes(self._entries, *(IndexModel([(field, 1), ("_id", -1)]) for field in ("owners", "task_id")))

    async def record(self, entry: Entry, owners: Iterable[str | None]) -> None:
        """The action has happened by now, so a failure here must not make its caller repeat it."""
        readers = sorted({owner.lower() for owner in owners if owner})
        log.info("audit", **entry.model_dump(exclude_defaults=True, exclude={"at"}), owners=readers)
        try:
            await self._entries.insert_one({"_id": entry.id, "owners": readers} | entry.model_dump(exclude={"id"}))
        except PyMongoError as error:
            log.error("audit_not_stored", id=entry.id, error=type(error).__name__)

    async def page(self, owner: str | None, matching: Document, before: str | None, limit: int) -> list[Entry]:
        conditions = matching | {"owners": owner and owner.lower(), "_id": before and {"$lt": before}}
        query = {name: value for name, value in conditions.items() if value}
        found = self._entries.find(query, sort=[("_id", -1)], limit=limit)
        return [Entry(id=each["_id"], **each) async for each in found]
