"""A task's revisions: each state of its definition and its owner, with who made it and when.

There are no transactions, so the latest revision is the task itself, whose header is written with the edit. It is
copied here, under its number, before any edit replaces it. A crash therefore neither loses nor doubles one.
"""

import json
from datetime import datetime
from typing import Any

from pydantic import Field
from pymongo import IndexModel

from app.definitions.tasks.authors import UNKNOWN, Author, RevisionHeader, StoredHeader
from app.definitions.tasks.models import Task
from app.kit.clock import now
from app.kit.diffs import edited_fields
from app.kit.errors import NotFound
from app.kit.storage.mongo import Database, create_indexes

NEWEST_FIRST = [("number", -1)]


class Revision(RevisionHeader):
    definition: dict[str, Any] = Field(description="The task and its `owner_id`, without defaults or secrets.")


def with_first_revision(task: Task, author: Author) -> Task:
    return _with_header(task, RevisionHeader(number=1, at=now(), **author._asdict()))


class Revisions:
    def __init__(self, database: Database) -> None:
        self._revisions = database.collection("autonomous_task_revisions")

    async def prepare(self) -> None:
        await create_indexes(self._revisions, IndexModel([("task_id", 1), *NEWEST_FIRST]))

    async def numbered(self, stored: Task, edited: Task, author: Author) -> Task:
        """`edited` as the next revision, or as the same one if only the service's bookkeeping differs."""
        header = await self._latest(stored)
        if edited.etag != stored.etag:
            fields = edited_fields(stored.editable, edited.editable)
            header = RevisionHeader(number=header.number + 1, at=now(), fields=fields, **author._asdict())
        return _with_header(edited, header)

    async def keep(self, task: Task) -> None:
        """Copies the latest revision. It replaces any that a deleted task of the same id left under that number."""
        header = await self._latest(task)
        facts = {"task_id": task.id, "owner_id": task.owner_id, "etag": task.etag}
        # As text, since MongoDB can hold neither all of a schema's keys nor all of its numbers.
        document = header.model_dump() | facts | {"definition": json.dumps(_definition(task))}
        await self._revisions.replace_one({"_id": f"{task.id}/{header.number}"}, document, upsert=True)

    async def page(self, task: Task, before: int | None, limit: int) -> list[RevisionHeader]:
        """Newest first."""
        latest = await self._latest(task)
        earlier = {"task_id": task.id, "number": {"$lt": min(latest.number, before or latest.number)}}
        found = self._revisions.find(earlier, {"definition": False}, sort=NEWEST_FIRST, limit=limit)
        first = [latest] if before is None or latest.number < before else []
        return [*first, *[RevisionHeader.model_validate(each) async for each in found]][:limit]

    async def get(self, task: Task, number: int) -> Revision:
        latest = await self._latest(task)
        if number == latest.number:
            return Revision(**vars(latest), definition=_definition(task))
        document = await self._revisions.find_one({"_id": f"{task.id}/{number}", "number": {"$lt": latest.number}})
        if not document:
            raise NotFound(f"The task has no revision {number}. Its latest is {latest.number}.")
        return Revision.model_validate(document | {"definition": json.loads(document["definition"])})

    async def delete_for(self, task_id: str, until: datetime) -> None:
        await self._revisions.delete_many({"task_id": task_id, "at": {"$not": {"$gt": until}}})

    async def _latest(self, task: Task) -> RevisionHeader:
        """What an earlier release or CAIPE's service wrote is a revision too, whose author and time are unknown."""
        header = task.last_revision
        if header:
            known = task.revision_number == header.number
            return RevisionHeader.model_validate(vars(header)) if known else _by_unknown(header.number + 1)
        if task.edits:
            return _by_unknown(1)
        # CAIPE's service erases the header. What another owner's task left under this id is not this task's.
        last = await self._revisions.find_one({"task_id": task.id}, sort=NEWEST_FIRST)
        if not last or last["owner_id"] != task.owner_id:
            return _by_unknown(1)
        return RevisionHeader.model_validate(last) if last["etag"] == task.etag else _by_unknown(last["number"] + 1)


def _by_unknown(number: int) -> RevisionHeader:
    return RevisionHeader(number=number, at=None, **UNKNOWN._asdict())


def _with_header(task: Task, header: RevisionHeader) -> Task:
    return task.model_copy(update={"last_revision": StoredHeader(**vars(header), etag=task.etag, edits=task.edits)})


def _definition(task: Task) -> dict[str, Any]:
    """No reply shows `metadata`, so it may hold a secret."""
    return {name: value for name, value in task.editable.items() if name != "metadata"}
