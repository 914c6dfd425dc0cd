"""The runs that are in line or need review go to a task's new owner with it."""

from app.playbooks.models import PlaybookRef
from app.playbooks.store import PlaybookStore
from app.runs.store import IN_LINE, IN_REVIEW
from app.storage.mongo import Database, Document
from app.tasks.models import Task


class HandOver:
    def __init__(self, database: Database, playbooks: PlaybookStore) -> None:
        self._runs = database.runs
        self._playbooks = playbooks

    async def move_runs(self, task: Task) -> None:
        fallback = await self.fallback_of(task)
        for open_runs in (IN_LINE, IN_REVIEW):
            await self._move(open_runs | {"task_id": task.id, "workspace": {"$ne": task.workspace}}, task, fallback)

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
