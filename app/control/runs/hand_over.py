"""The runs that are in line or need review go to a task's new owner with it."""

from app.definitions.playbooks.models import PlaybookRef
from app.definitions.playbooks.store import PlaybookStore
from app.definitions.tasks.models import Task
from app.kit.storage.mongo import Database, Document
from app.runs.storage.store import IN_QUEUE, IN_REVIEW, QUEUE_INDEX, UNSUCCESSFUL_INDEX


class HandOver:
    def __init__(self, database: Database, playbooks: PlaybookStore) -> None:
        self._runs = database.runs
        self._playbooks = playbooks

    async def move_runs(self, task: Task) -> None:
        """Cheap when there are none, since every edit asks."""
        for open_runs, index in ((IN_QUEUE, QUEUE_INDEX), (IN_REVIEW, UNSUCCESSFUL_INDEX)):
            theirs = open_runs | {"task_id": task.id, "workspace": {"$ne": task.workspace}}
            if await self._runs.find_one(theirs, ["_id"], hint=index):
                await self._move(theirs, task, await self.fallback_of(task))

    async def _move(self, theirs: Document, task: Task, fallback: PlaybookRef | None) -> None:
        """They can use only the new owner's copies of the playbooks. The owner changes last, so a crash hides none."""
        for which, field, copy in (
            ({"steps": [], "trigger": {"$ne": "fallback"}}, "playbook", task.playbook),
            ({"steps": [], "trigger": "fallback"}, "playbook", fallback),
            ({"fallback": {"$ne": None}}, "fallback", fallback),
        ):
            if copy:
                await self._runs.update_many(theirs | which, {"$set": {field: copy.model_dump()}})
        await self._runs.update_many(theirs, {"$set": {"owner_id": task.owner_id, "workspace": task.workspace}})

    async def fallback_of(self, task: Task) -> PlaybookRef | None:
        version = await self._playbooks.version(task.playbook) if task.playbook else None
        return task.fallback or (version.definition.fallback if version else None)
