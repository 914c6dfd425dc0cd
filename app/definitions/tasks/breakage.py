"""Which tasks would stop working if a playbook's draft became its latest version."""

from dataclasses import dataclass

from pydantic import BaseModel

from app.definitions.playbooks.documents import UnreadablePlaybook
from app.definitions.playbooks.models import PlaybookRef, Version
from app.definitions.playbooks.store import PlaybookStore
from app.definitions.tasks.filters import TaskFilter
from app.definitions.tasks.models import Task
from app.definitions.tasks.store import TaskStore
from app.kit.errors import BadRequest


class BrokenTask(BaseModel):
    task_id: str
    task_name: str
    enabled: bool
    reason: str


@dataclass(frozen=True)
class Breakage:
    tasks: TaskStore
    playbooks: PlaybookStore

    async def by(self, version: Version, owner_id: str) -> list[BrokenTask]:
        """A task that pins a version is not affected."""
        broken = []
        async for task in self.tasks.search(TaskFilter(owner=owner_id, names_playbook=True)):
            try:
                if _follows(task.playbook, version):
                    task.require_fit(version)
                if _follows(await self._fallback(task, version), version):
                    version.require_fit_as_fallback()
            except (BadRequest, UnreadablePlaybook) as refusal:
                reason = str(refusal)
                broken.append(BrokenTask(task_id=task.id, task_name=task.name, enabled=task.enabled, reason=reason))
        return broken

    async def _fallback(self, task: Task, version: Version) -> PlaybookRef | None:
        if task.fallback or not task.playbook:
            return task.fallback
        its_own = version if _follows(task.playbook, version) else await self.playbooks.version(task.playbook)
        return its_own.definition.fallback if its_own else None


def _follows(ref: PlaybookRef | None, version: Version) -> bool:
    return ref is not None and (ref.id, ref.version) == (version.playbook_id, None)
