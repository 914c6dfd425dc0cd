"""Stores that read what is there and write nothing, so that a dry run goes through the same rules."""

from app.definitions.playbooks.models import Playbook, PlaybookRef, Version
from app.definitions.playbooks.store import PlaybookStore
from app.definitions.tasks.models import Task
from app.definitions.tasks.store import TaskStore
from app.kit.storage.mongo import Database


class DryRunTaskStore(TaskStore):
    async def insert(self, task: Task) -> bool:
        return True

    async def replace(self, stored: Task, edited: Task) -> bool:
        return True


class DryRunPlaybookStore(PlaybookStore):
    """It remembers its writes, since later entries refer to them."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._drafts: dict[str, Playbook] = {}
        self._published: dict[str, Version] = {}

    async def find(self, playbook_id: str) -> Playbook | None:
        return self._drafts.get(playbook_id) or await super().find(playbook_id)

    async def insert(self, playbook: Playbook) -> bool:
        await self.replace(playbook)
        return True

    async def replace(self, playbook: Playbook) -> None:
        self._drafts[playbook.id] = playbook

    async def version(self, ref: PlaybookRef) -> Version | None:
        newest = self._published.get(ref.id)
        return newest if newest and ref.version in (None, newest.version) else await super().version(ref)

    async def add_version(self, version: Version) -> bool:
        self._published[version.playbook_id] = version
        return True
