"""Idempotency keys.

A key gives each repeat of a request the same id, and what the request creates is stored under that id or with it in a
unique index. That one insert decides what is a repeat, so a crash or a simultaneous request can neither double nor
hide it, and nothing is ever locked.
"""

import uuid
from dataclasses import dataclass

from app.kit.clock import now
from app.kit.errors import Conflict, FieldError, Invalid
from app.kit.ids import digest
from app.kit.storage.mongo import Database, expire, insert_new

KEPT_SECONDS = 24 * 3600
_REUSED = FieldError(
    ("Idempotency-Key",),
    "was used for a different request, which may have been carried out. Check, then use a new key.",
)


@dataclass(frozen=True)
class KeyedRequest:
    key: str  # a digest, with the caller in it
    fingerprint: str
    id: str  # a UUID
    answered: bool  # an earlier one succeeded

    def id_for(self, part: str) -> str:
        """For a request that creates several things."""
        return str(uuid.uuid5(uuid.UUID(self.id), part))

    def require_unanswered(self) -> None:
        """For when what it creates is not there."""
        if self.answered:
            raise Conflict("This request was carried out before, and what it created has since been deleted.")


class IdempotencyKeys:
    def __init__(self, database: Database) -> None:
        self._rows = database.collection("autonomous_idempotency_keys")

    async def prepare(self) -> None:
        await expire(self._rows, "at", KEPT_SECONDS)

    async def claim(self, caller: str, key: str, content: object) -> KeyedRequest:
        # The content may hold a secret. The key is stored nowhere, so it salts the fingerprint.
        name, fingerprint = digest([caller.lower(), key]), digest([key, content])
        row = {"_id": name, "fingerprint": fingerprint, "id": str(uuid.uuid4()), "answered": False, "at": now()}
        while await insert_new(self._rows, [row]):
            await self._rows.update_one({"_id": name, "fingerprint": None}, {"$set": {"fingerprint": fingerprint}})
            if (first := await self._rows.find_one({"_id": name})) and first["fingerprint"]:
                if first["fingerprint"] != fingerprint:
                    raise Invalid.of([_REUSED])
                return KeyedRequest(name, fingerprint, first["id"], first["answered"])
        return KeyedRequest(name, fingerprint, str(row["id"]), answered=False)

    async def release(self, request: KeyedRequest) -> None:
        """After a refusal, so that the key can carry a corrected request. Its id stays, in case a twin got through."""
        unanswered = {"_id": request.key, "fingerprint": request.fingerprint, "answered": False}
        await self._rows.update_one(unanswered, {"$set": {"fingerprint": None}})

    async def answer(self, request: KeyedRequest) -> bool:
        """True for exactly one of the requests that share a key."""
        answered = {"$set": {"answered": True, "fingerprint": request.fingerprint}}
        return bool((await self._rows.update_one({"_id": request.key, "answered": False}, answered)).matched_count)
