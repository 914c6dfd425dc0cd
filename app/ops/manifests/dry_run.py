"""Stores that write nothing, so that a dry run goes through the same rules as applying does."""

from collections.abc import Awaitable, Callable, Set
from dataclasses import dataclass, field
from typing import Generic

from app.definitions.playbooks.models import Playbook, PlaybookRef, Version
from app.definitions.playbooks.store import PlaybookStore
from app.definitions.tasks.models import Task
from app.definitions.tasks.store import TaskStore
from app.kit.identity.access import Scope
from app.kit.storage.mongo import Database
from app.ops.manifests.lookup import T


@dataclass
class _Snapshot(Generic[T]):
    """Tasks or playbooks as the dry run first read them, or as it has changed them since."""

    read_one: Callable[[str], Awaitable[T | None]]
    read_keyed: Callable[[str, Scope], Awaitable[list[T]]]
    by_id: dict[str, T] = field(default_factory=dict)
    _asked: set[tuple[str, Scope]] = field(default_factory=set)

    async def find(self, its_id: str) -> T | None:
        if its_id not in self.by_id and (found := await self.read_one(its_id)):
            self.by_id[its_id] = found
        return self.by_id.get(its_id)

    async def keyed(self, key: str, scope: Scope) -> list[T]:
        """It may give some from outside the scope. Each caller picks by owner and team in any case."""
        if (key, scope) not in self._asked:
            for each in await self.read_keyed(key, scope):
                self.by_id.setdefault(each.id, each)
            self._asked.add((key, scope))
        return [each for each in self.by_id.values() if key in (each.key, each.id)]


class DryRunTaskStore(TaskStore):
    def __init__(self, database: Database, keys: Set[str]) -> None:
        """The tasks that have these keys, which are the manifest's, are read together."""
        super().__init__(database)
        self._keys, self._scopes_read = keys, set[Scope]()
        self._snapshot = _Snapshot(super().find, self._read_keyed)

    async def find(self, task_id: str) -> Task | None:
        return await self._snapshot.find(task_id)

    async def keyed(self, key: str, scope: Scope) -> list[Task]:
        return await self._snapshot.keyed(key, scope)

    async def insert(self, task: Task) -> bool:
        return True

    async def replace(self, stored: Task, edited: Task) -> bool:
        self._snapshot.by_id[edited.id] = edited  # publishing a playbook edits its tasks, and so do their own entries
        return True

    async def _read_keyed(self, key: str, scope: Scope) -> list[Task]:
        unread = {key}.difference(self._keys) if scope in self._scopes_read else {key, *self._keys}
        self._scopes_read.add(scope)
        return await self.with_any_key(unread, scope) if unread else []


class DryRunPlaybookStore(PlaybookStore):
    """Keeps its writes in memory, since later entries refer to them."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._snapshot = _Snapshot(super().find, super().keyed)
        self._known_versions: dict[tuple[str, int | None], Version | None] = {}

    async def find(self, playbook_id: str) -> Playbook | None:
        return await self._snapshot.find(playbook_id)

    async def keyed(self, key: str, scope: Scope) -> list[Playbook]:
        return await self._snapshot.keyed(key, scope)

    async def insert(self, playbook: Playbook) -> bool:
        await self.replace(playbook)
        return True

    async def replace(self, playbook: Playbook) -> None:
        self._snapshot.by_id[playbook.id] = playbook

    async def version(self, ref: PlaybookRef) -> Version | None:
        if (which := (ref.id, ref.version)) not in self._known_versions:
            self._known_versions[which] = await super().version(ref)
        return self._known_versions[which]

    async def add_version(self, version: Version) -> bool:
        self._known_versions |= {(version.playbook_id, number): version for number in (version.version, None)}
        return True
