"""Lists of runs, kept cheap however much the runs hold: the CAIPE UI asks for one every five seconds."""

from dataclasses import dataclass
from datetime import datetime

import structlog
from pydantic import ValidationError

from app.agents.text import SEE_THE_RUN
from app.kit.errors import BadRequest
from app.kit.fields import without_nulls
from app.kit.identity.access import Visible
from app.kit.storage.mongo import Document
from app.runs.models import PREVIEW_CHARACTERS, Run, RunTrigger, State
from app.runs.storage.documents import CONTENT, read_run
from app.runs.storage.indexes import FROM_CAIPE, IN_QUEUE, NEWEST_FIRST, ONLY_RUNS, RunCollection, among

log = structlog.get_logger()

CONTENT_PER_PAGE = 2 * 2**20
CAIPE_RUN_SIZE = 32 * 2**10  # its documents do not say, so this stands in


@dataclass(frozen=True)
class RunQuery:
    limit: int
    task_id: str | None = None
    visible: Visible | None = None
    states: tuple[State, ...] = ()
    trigger: RunTrigger | None = None
    since: datetime | None = None
    until: datetime | None = None
    id_prefix: str | None = None
    parent_run_id: str | None = None
    after: str | None = None
    oldest_first: bool = False

    @property
    def is_narrow(self) -> bool:
        """Whether an index of its own serves it better than those by which a caller's runs are found."""
        return bool(self.task_id or self.id_prefix or self.parent_run_id)


@dataclass(frozen=True)
class Listed:
    run: Run
    abridged: bool


class History(RunCollection):
    async def page(self, query: RunQuery) -> list[Listed]:
        """Runs come with their prompt, response and events for as long as those fit on the page."""
        projection = dict.fromkeys(("context", *CONTENT), False)
        conditions, limit = await self._conditions(query), query.limit
        if query.is_narrow:
            order = [(field, 1) for field, _ in NEWEST_FIRST] if query.oldest_first else NEWEST_FIRST
            found = self._runs.find(conditions | among(query.visible), projection, sort=order, batch_size=limit)
            documents = await found.hint("_id_" if query.id_prefix else None).limit(limit).to_list(None)
        else:
            documents = await self._by_start(
                query.visible, conditions, projection, limit, oldest_first=query.oldest_first
            )

        whole, room = [], CONTENT_PER_PAGE
        for document in documents:
            if (size := document.get("content_size", CAIPE_RUN_SIZE)) <= room:
                whole.append(document["_id"])
                room -= size
        contents = self._runs.find({"_id": {"$in": whole}}, list(CONTENT), batch_size=query.limit)
        content = {each["_id"]: each async for each in contents}

        listed = []
        for document in documents:
            instead = {"response_full": _marked_preview(document)}
            try:
                run = read_run(document | content.get(document["_id"], instead))
            except (KeyError, ValidationError):
                log.warning("run_unreadable", run_id=str(document["_id"]))
                continue
            listed.append(Listed(run, abridged=document["_id"] not in content))
        return listed

    async def _conditions(self, query: RunQuery) -> Document:
        named = {"task_id": query.task_id, "parent_run_id": query.parent_run_id, "trigger": query.trigger}
        conditions: list[Document] = [without_nulls(named)]
        if prefix := (query.id_prefix or "").lower():
            conditions += [{"_id": {"$gte": prefix, "$lt": f"{prefix}\U0010ffff"}}, ONLY_RUNS]
        if query.states:
            # Each alternative names what lets an index serve it, so that a rare state is found without a long walk.
            ours = [{"state": state} | ({} if state.finished else IN_QUEUE) for state in query.states]
            statuses = [state for state in query.states if state == state.status]  # all that CAIPE's runs can have
            conditions.append({"$or": [*ours, FROM_CAIPE | {"status": {"$in": statuses}}] if statuses else ours})
        if query.since:
            conditions.append({"started_at": {"$gte": query.since}})
        if query.until:
            conditions.append({"started_at": {"$lt": query.until}})
        if query.after:
            if not (last := await self._runs.find_one({"_id": query.after} | among(query.visible), ["started_at"])):
                raise BadRequest("cursor: must be the run_id of the last run on the page before.")
            past, from_ = ("$gt", "$gte") if query.oldest_first else ("$lt", "$lte")
            conditions.append({"started_at": {from_: last["started_at"]}})
            conditions.append({"$or": [{"started_at": {past: last["started_at"]}}, {"_id": {past: query.after}}]})
        return {"$and": conditions}


def _marked_preview(document: Document) -> object:
    """Runs from before `response_length` do not say whether a full preview is the whole response."""
    preview = document.get("response_preview")
    full = isinstance(preview, str) and len(preview) >= PREVIEW_CHARACTERS
    return f"{preview}{SEE_THE_RUN}" if full and document.get("response_length") != PREVIEW_CHARACTERS else preview
