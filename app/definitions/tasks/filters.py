"""Which tasks a list or a search covers, as a query."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from pymongo.collation import Collation

from app.definitions import scopes
from app.kit.identity.access import Scope
from app.kit.storage.mongo import ANY_CASE, Document


@dataclass(frozen=True, kw_only=True)
class TaskFilter:
    """A task must meet every condition that is given."""

    owner: str | None = None
    scope: Scope | None = None
    ids: Collection[object] | None = None
    after: str | None = None  # an id
    text: str = ""  # in its name, its id or its agent's id
    agent: str | None = None
    approvers: Collection[str] | None = None
    enabled: bool | None = None
    paused: bool = False  # for any cause
    pause_causes: Collection[str] | None = None
    ack_statuses: Collection[str] | None = None
    trigger_types: Collection[str] | None = None
    event_type: str | None = None
    providers: Collection[str] | None = None
    generated_secret: bool = False
    playbooks: Collection[str] | None = None  # it names one of them, to run or to fall back on

    @property
    def collation(self) -> Collation | None:
        return None if self.owner is None and self.scope is None else ANY_CASE

    @property
    def query(self) -> Document:
        equal = {"owner_id": self.owner, "dynamic_agent_id": self.agent, "trigger.event_type": self.event_type}
        among = {
            "_id": self.ids,
            "approvers": self.approvers,
            "paused.cause": self.pause_causes,
            "last_ack.ack_status": self.ack_statuses,
            "trigger.type": self.trigger_types,
            "trigger.provider": self.providers,
        }
        query: Document = {field: value for field, value in equal.items() if value is not None}
        query |= {field: {"$in": list(values)} for field, values in among.items() if values is not None}
        if self.after:
            query.setdefault("_id", {})["$gt"] = self.after
        if self.enabled is not None:
            query["enabled"] = {"$ne": False} if self.enabled else False
        if self.paused:
            query["paused.cause"] = {"$gt": ""}
        if self.generated_secret:
            query["generated_secret"] = {"$ne": None}
        if self.playbooks is not None:
            query["$nor"] = [{field: {"$nin": list(self.playbooks)} for field in ("playbook.id", "fallback.id")}]
        if words := self.text.split():
            pattern = {"$regex": r"\s+".join(map(re.escape, words)), "$options": "i"}
            query["$or"] = [{field: pattern} for field in ("name", "_id", "dynamic_agent_id")]
        return {"$and": [query, scopes.within(self.scope)]} if self.scope else query
