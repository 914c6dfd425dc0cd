"""The runs in line go to a task's new owner with it."""

from app.playbooks.models import PlaybookRef
from app.playbooks.store import PlaybookStore
from app.runs.store import IN_LINE
from app.storage.mongo import Database
from app.tasks.models import Task


class HandOver:
    def __init__(self, database: Database, playbooks: PlaybookStore) -> None:
        self._runs = database.runs
        self._playbooks = playbooks

    async def move_line(self, task: Task) -> None:
        """They can use only the new owner's copies of the playbooks. The owner changes last, so a crash hides none."""
        theirs = IN_LINE | {"task_id": task.id, "workspace": {"$ne": task.workspace}}
        fallback = await self.fallback_of(task)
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
