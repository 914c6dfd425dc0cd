"""Tasks in MongoDB.

Every write leaves a mark (`synced: false`, or a tombstone) that stays until Temporal matches it.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Set
from datetime import datetime
from time import monotonic
from typing import NamedTuple

import structlog
from cachetools import TTLCache
from pymongo import IndexModel

from app.definitions import scopes
from app.definitions.playbooks.models import PlaybookRef
from app.definitions.tasks.authors import SERVICE, Author
from app.definitions.tasks.documents import ONLY_IF_SET, StoredTask, read_task, task_document
from app.definitions.tasks.filters import TaskFilter
from app.definitions.tasks.models import Ack, Task
from app.definitions.tasks.revisions import Revisions
from app.kit.clock import now
from app.kit.errors import Conflict, Forbidden, NotFound
from app.kit.etags import UNCONDITIONAL, Precondition
from app.kit.identity.access import Permission, Scope, Visible, require
from app.kit.identity.caller import Caller
from app.kit.storage.mongo import ANY_CASE, Database, Document, Lookups, create_indexes, insert_new, unjournaled

log = structlog.get_logger()

RECENT_SECONDS = 0.8  # edits must hold on every replica within a second
SUBJECT_SECONDS = 60  # for which a caller stays known as the owner of their tasks
EDIT_TRIES = 20
BATCH = 200  # other requests are served between batches
BY_AGENT = [("dynamic_agent_id", 1), ("_id", 1)]
ALL_TASKS = TaskFilter()


def no_such_task() -> NotFound:
    return NotFound("There is no such task.")


def _contended() -> Conflict:
    return Conflict("The task is being edited by someone else. Try again.")


class _Cached(NamedTuple):
    task: Task
    at: float


class TaskStore:
    def __init__(self, database: Database) -> None:
        self._tasks = database.collection("autonomous_tasks")
        self._deletions = database.collection("autonomous_deletions")
        self.revisions = Revisions(database)
        self._lookups = Lookups(self._tasks)
        self._active: TTLCache[str, _Cached] = TTLCache(maxsize=4096, ttl=RECENT_SECONDS)
        self._edits = 0
        self._subjects: TTLCache[Caller, bool] = TTLCache(maxsize=4096, ttl=SUBJECT_SECONDS)

    async def prepare(self) -> None:
        await self.revisions.prepare()
        await create_indexes(
            self._tasks,
            *scopes.INDEXES,
            IndexModel(BY_AGENT),
            IndexModel([("owner_id", 1), *BY_AGENT], collation=ANY_CASE, name="owner_by_agent"),
            IndexModel([("trigger.type", 1), ("enabled", 1)]),
            IndexModel("paused.cause"),
            IndexModel("approvers"),
            IndexModel("trigger.event_type", sparse=True),
            IndexModel([("synced", 1), ("schedule_paused", 1)]),
            IndexModel("request_id", unique=True, sparse=True),
        )

    async def find(self, task_id: str) -> Task | None:
        asked_at, edits = monotonic(), self._edits
        document = await self._lookups.find(task_id)
        self._active.pop(task_id, None)
        task = read_task(document) if document else None
        if task and task.enabled and not task.paused and edits == self._edits:
            self._active[task_id] = _Cached(task, asked_at)
        return task

    async def recent(self, task_id: str) -> Task | None:
        """For hot paths. Only an active task comes from memory, so creating, enabling or resuming one holds at once."""
        known = self._active.get(task_id)
        return known.task if known and monotonic() - known.at < RECENT_SECONDS else await self.find(task_id)

    async def get(self, task_id: str) -> Task:
        if task := await self.find(task_id):
            return task
        raise no_such_task()

    async def created_by(self, request_id: str) -> Task | None:
        document = await self._tasks.find_one({"request_id": request_id})
        return read_task(document) if document else None

    async def accessible(self, task_id: str, caller: Caller, permission: Permission = Permission.VIEW) -> Task:
        return (await self.permitted(task_id, caller, permission)).read()

    async def permitted(self, task_id: str, caller: Caller, permission: Permission = Permission.VIEW) -> StoredTask:
        """Access comes first, since the reason why a task cannot be read is only for those who may see it."""
        require(caller, permission, (stored := await self.stored(task_id)).ownership)
        return stored

    async def stored(self, task_id: str) -> StoredTask:
        """Works for an unreadable task too, so that its owner can delete it."""
        if not (document := await self._lookups.find(task_id)):
            raise no_such_task()
        return StoredTask(document)

    async def with_key(self, key: str, caller: Caller) -> list[Task]:
        """Among the caller's own and their teams'. Each team, and the caller, has at most one."""
        return await self.keyed(key, Scope(caller.email, caller.groups))

    async def keyed(self, key: str, scope: Scope) -> list[Task]:
        return await self.with_any_key({key}, scope)

    async def with_any_key(self, keys: Set[str], scope: Scope) -> list[Task]:
        tasks = [StoredTask(document).task async for document in self._tasks.find(scopes.keyed(keys, scope))]
        return [task for task in tasks if task and keys & {task.key, task.id}]

    async def outlines(self, scope: Scope | None) -> list[StoredTask]:
        """With only their names, keys, owners and teams."""
        which = TaskFilter(scope=scope)
        found = self._tasks.find(which.query, ["name", "key", "owner_id", "team"], collation=which.collation)
        return [StoredTask(document) for document in await found.to_list(None)]

    async def visible(self, scope: Scope | None) -> Visible | None:
        """The scope, for what names its task but not its team. That way it follows a task from team to team."""
        if scope is None:
            return None
        ids = await self.ids(TaskFilter(scope=Scope(teams=scope.teams))) if scope.teams else ()
        return Visible(scope.owner, frozenset(ids))

    async def require_own_subject(self, caller: Caller) -> None:
        """Ownership goes by email, but runs act as `owner_sub`, so another account with that email must stay out."""
        if caller.is_admin or not caller.subject or caller in self._subjects:
            return
        own = {"owner_id": caller.email, "owner_sub": {"$gt": ""}}
        subjects = {each["owner_sub"] async for each in self._tasks.find(own, ["owner_sub"], collation=ANY_CASE)}
        if caller.subject in subjects:
            self._subjects[caller] = True
        elif subjects:
            raise Forbidden("The tasks of this email address belong to another account. An admin can hand them over.")

    async def all_stored(self, which: TaskFilter = ALL_TASKS, batch: int = BATCH) -> AsyncIterator[StoredTask]:
        """In the order of their ids."""
        async for document in self._tasks.find(which.query, collation=which.collation, batch_size=batch).sort("_id"):
            yield StoredTask(document)

    async def search(self, which: TaskFilter, limit: int | None = None) -> AsyncIterator[Task]:
        """In the order of their ids. An unreadable task is left out, so that it affects no other."""
        count = 0
        async for stored in self.all_stored(which, limit or BATCH):
            if stored.task is None:
                log.warning("task_unreadable", task_id=stored.id)
                continue
            yield stored.task
            if (count := count + 1) == limit:
                return

    async def ids(self, which: TaskFilter) -> set[str]:
        found = self._tasks.find(which.query, ["_id"], collation=which.collation, batch_size=100_000)
        return {str(document["_id"]) for document in await found.to_list(None)}

    async def names(self, which: TaskFilter) -> dict[str, str]:
        """By id, in the order of their agents. A task whose id is no string is left out, since no route can name it."""
        found = self._tasks.find(which.query, ["name"], collation=which.collation, sort=BY_AGENT)
        return {
            each["_id"]: StoredTask(each).name for each in await found.to_list(None) if isinstance(each["_id"], str)
        }

    async def naming(self, playbook_id: str) -> list[str]:
        return await self._tasks.distinct("_id", {"$or": [{"playbook.id": playbook_id}, {"fallback.id": playbook_id}]})

    async def references_to(self, playbook_ids: list[str]) -> list[PlaybookRef]:
        """Those by which tasks run these playbooks."""
        found = await self._tasks.distinct("playbook", {"playbook.id": {"$in": playbook_ids}})
        return [PlaybookRef.model_construct(**each) for each in found]

    async def count(self) -> int:
        return await self._tasks.estimated_document_count()

    async def insert(self, task: Task) -> bool:
        """False when the id is taken, or its request has created a task already."""
        return not await insert_new(self._tasks, [{"_id": task.id, "synced": False} | task_document(task)])

    async def edit(
        self,
        task_id: str,
        change: Callable[[Task], Awaitable[Task]],
        replace: Callable[[Task, Task], Awaitable[bool]] | None = None,
        author: Author = SERVICE,
    ) -> Task:
        """Stores what `change` makes of the current task, asking it again if another edit got there first."""
        for _ in range(EDIT_TRIES):
            stored = await self.get(task_id)
            edited = (await change(stored)).model_copy(update={"edits": stored.edits + 1})
            edited = await self.revisions.numbered(stored, edited, author)
            if await (replace or self.replace)(stored, edited):
                return edited
        raise _contended()

    async def replace(self, stored: Task, edited: Task) -> bool:
        """False when another edit got there first."""
        if edited.revision_number != stored.revision_number:
            await self.revisions.keep(stored)
        fields = task_document(edited) | {"synced": False}
        unset = {name: "" for name in ONLY_IF_SET if name not in fields}
        update = {"$set": fields, "$unset": unset} if unset else {"$set": fields}
        result = await self._tasks.update_one(_as_read(stored), update)
        self._forget(stored.id)
        return bool(result.matched_count)

    async def amend(self, task_id: str, change: Callable[[Task], Document]) -> Task:
        """`edit`, for a change that only sets fields."""

        async def amended(task: Task) -> Task:
            return task.model_copy(update=change(task))

        return await self.edit(task_id, amended)

    async def acknowledge(self, task: Task, ack: Ack) -> bool:
        """False when the task has changed since it was checked, or another process checked it first."""
        unchecked = {"last_ack.ack_at": task.last_ack.ack_at} if task.last_ack else {"last_ack": None}
        result = await self._tasks.update_one(_as_read(task) | unchecked, {"$set": {"last_ack": ack.model_dump()}})
        return bool(result.matched_count)

    async def mark_synced(self, task_id: str, edits: int) -> bool:
        """False when the task has been written since it had this many `edits`. 0 is a task that could not be read."""
        current = {"_id": task_id, "revision": edits} if edits else {"_id": task_id}
        return bool((await unjournaled(self._tasks).update_one(current, {"$set": {"synced": True}})).matched_count)

    async def unsynced(self) -> list[str]:
        ids = await self._tasks.distinct("_id", {"synced": {"$in": [False, None]}})
        return [task_id for task_id in ids if isinstance(task_id, str)]  # any other is unreadable, and has no Schedule

    async def with_paused_schedule(self) -> list[str]:
        return await self._tasks.distinct("_id", {"synced": {"$in": [False, True]}, "schedule_paused": True})

    async def delete(self, task_id: str, expected: Precondition = UNCONDITIONAL) -> bool:
        """False when it was gone already. Without a precondition, it works for an unreadable task too."""
        if expected.etags is None:
            return await self._delete({"_id": task_id})
        for _ in range(EDIT_TRIES):
            stored = await self.get(task_id)
            expected.require(stored.etag)
            if await self._delete(_as_read(stored)):
                return True
        raise _contended()

    async def _delete(self, which: Document) -> bool:
        # The tombstone comes first. The reconciler drops one whose task is still there.
        await self._deletions.update_one({"_id": which["_id"]}, {"$set": {"deleted_at": now()}}, upsert=True)
        result = await self._tasks.delete_one(which)
        self._forget(which["_id"])
        return bool(result.deleted_count)

    async def deleted_before(self, moment: datetime) -> list[str]:
        return await self._deletions.distinct("_id", {"deleted_at": {"$lt": moment}})

    async def forget_deletion(self, task_id: str) -> None:
        await self._deletions.delete_one({"_id": task_id})

    def _forget(self, task_id: str) -> None:
        self._active.pop(task_id, None)
        self._edits += 1  # so that a read which is under way does not cache the old task


def _as_read(task: Task) -> Document:
    return {"_id": task.id, "revision": task.edits or None}
