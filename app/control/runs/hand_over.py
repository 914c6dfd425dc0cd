"""The runs that are in line or need review go to a task's new owner with it."""

from app.definitions.playbooks.models import PlaybookRef
from app.definitions.playbooks.store import PlaybookStore
from app.definitions.tasks.models import Task
from app.kit.storage.mongo import Database
from app.runs.storage.store import RunStore


class HandOver:
    def __init__(self, database: Database, playbooks: PlaybookStore) -> None:
        self._runs = RunStore(database)
        self._playbooks = playbooks

    async def move_runs(self, task: Task) -> None:
        """Cheap when there are none, since every edit asks."""
        if run_ids := await self._runs.left_with_earlier_owner(task):
            await self._runs.hand_over(run_ids, task, await self.fallback_of(task))

    async def fallback_of(self, task: Task) -> PlaybookRef | None:
        version = await self._playbooks.version(task.playbook) if task.playbook else None
        return task.fallback or (version.definition.fallback if version else None)
