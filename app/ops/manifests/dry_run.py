"""Stores that write nothing, so that a dry run goes through the same rules as applying does."""

from collections import defaultdict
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
    read_keyed: Callable[[Set[str], Scope], Awaitable[list[T]]]
    expected_keys: Set[str] = frozenset()  # read together, when the first key of a scope is asked for
    _by_id: dict[str, T] = field(default_factory=dict)
    _ids_by_key: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # an id is a key too
    _keys_read: dict[Scope, set[str]] = field(default_factory=lambda: defaultdict(set))

    async def find(self, its_id: str) -> T | None:
        if its_id not in self._by_id and (found := await self.read_one(its_id)):
            self.put(found)
        return self._by_id.get(its_id)

    async def keyed(self, key: str, scope: Scope) -> list[T]:
        """It may give some from outside the scope. Each caller picks by owner and team in any case."""
        if key not in (read := self._keys_read[scope]):
            unread = {key} if read else {key, *self.expected_keys}
            for each in await self.read_keyed(unread, scope):
                self.put(self._by_id.get(each.id, each))
            read |= unread
        return [self._by_id[its_id] for its_id in self._ids_by_key[key]]

    def put(self, each: T) -> None:
        """No entry of a manifest can change a key."""
        if each.id not in self._by_id:
            for key in {each.key, each.id}:
                self._ids_by_key[key].append(each.id)
        self._by_id[each.id] = each


class DryRunTaskStore(TaskStore):
    def __init__(self, database: Database, keys: Set[str]) -> None:
        """The tasks that have these keys, which are the manifest's, are read together."""
        super().__init__(database)
        self._snapshot = _Snapshot(super().find, self.with_any_key, keys)

    async def find(self, task_id: str) -> Task | None:
        return await self._snapshot.find(task_id)

    async def keyed(self, key: str, scope: Scope) -> list[Task]:
        return await self._snapshot.keyed(key, scope)

    async def insert(self, task: Task) -> bool:
        return True

    async def replace(self, stored: Task, edited: Task) -> bool:
        self._snapshot.put(edited)  # publishing a playbook edits its tasks, and so do their own entries
        return True


class DryRunPlaybookStore(PlaybookStore):
    """Keeps its writes in memory, since later entries refer to them."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._snapshot = _Snapshot(super().find, self.with_any_key)
        self._known_versions: dict[tuple[str, int | None], Version | None] = {}

    async def find(self, playbook_id: str) -> Playbook | None:
        return await self._snapshot.find(playbook_id)

    async def keyed(self, key: str, scope: Scope) -> list[Playbook]:
        return await self._snapshot.keyed(key, scope)

    async def insert(self, playbook: Playbook) -> bool:
        await self.replace(playbook)
        return True

    async def replace(self, playbook: Playbook) -> None:
        self._snapshot.put(playbook)

    async def version(self, ref: PlaybookRef) -> Version | None:
        if (which := (ref.id, ref.version)) not in self._known_versions:
            self._known_versions[which] = await super().version(ref)
        return self._known_versions[which]

    async def add_version(self, version: Version) -> bool:
        self._known_versions |= {(version.playbook_id, number): version for number in (version.version, None)}
        return True
