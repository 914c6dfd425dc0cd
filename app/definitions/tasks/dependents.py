"""What depends on a playbook, and what a new version of it does to those tasks."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from pydantic import BaseModel

from app.definitions.playbooks.models import Playbook, PlaybookRef, Version
from app.definitions.playbooks.store import PlaybookStore, UnreadablePlaybook
from app.definitions.tasks.filters import TaskFilter
from app.definitions.tasks.models import Ack, Task
from app.definitions.tasks.store import TaskStore
from app.kit.errors import BadRequest, NotFound
from app.kit.identity.access import Ownership, Permission, Scope, allows
from app.kit.identity.caller import Caller


class BrokenTask(BaseModel):
    task_id: str
    task_name: str
    enabled: bool
    reason: str


class WaitingTask(BaseModel):
    task_id: str
    task_name: str
    owner_id: str | None


@dataclass(frozen=True)
class User:
    """A task or a playbook that names a playbook."""

    kind: str
    id: str
    ownership: Ownership


def describe(users: Sequence[User], caller: Caller) -> str:
    seen = [f"{each.kind} {each.id}" for each in users if allows(caller, Permission.VIEW, each.ownership)]
    return ", ".join(seen[:10] + ["something that you may not see"] * (len(seen) < len(users)))


@dataclass(frozen=True)
class Dependents:
    tasks: TaskStore
    playbooks: PlaybookStore

    async def users(self, playbook_id: str) -> list[User]:
        """The tasks that name it, and the playbooks that do in their draft, latest version or a pinned version."""
        naming = await self.playbooks.versions_falling_back_on(playbook_id)
        ids = list({its_id for its_id, _ in naming})
        pinned = {(ref.id, ref.version) for ref in await self.tasks.references_to(ids)}
        in_use = naming & {*pinned, *(await self.playbooks.latest_numbers(ids)).items()}
        others = {*await self.playbooks.drafts_falling_back_on(playbook_id), *(its_id for its_id, _ in in_use)}
        tasks = self.tasks.all_stored(TaskFilter(ids=await self.tasks.naming(playbook_id)))
        playbooks = await self.playbooks.ownerships(sorted(others - {playbook_id}))
        users = [User("task", each.id, each.ownership) async for each in tasks]
        return users + [User("playbook", its_id, ownership) for its_id, ownership in playbooks.items()]

    async def effects(
        self, version: Version, playbook: Playbook, caller: Caller
    ) -> tuple[list[BrokenTask], list[WaitingTask]]:
        """Of the tasks that the caller may see: those that the version breaks, and those that will not run it yet."""
        broken, waiting = [], []
        async for task, reason in self._following(version, playbook):
            if not allows(caller, Permission.VIEW, task.ownership):
                continue
            if reason:
                broken.append(BrokenTask(task_id=task.id, task_name=task.name, enabled=task.enabled, reason=reason))
            if not version.accepted_by(task):
                waiting.append(WaitingTask(task_id=task.id, task_name=task.name, owner_id=task.owner_id))
        return broken, waiting

    async def recheck(self, version: Version, playbook: Playbook) -> None:
        """After publishing. A broken task fails its check now; clearing `last_ack` has the others checked again."""
        async for task, reason in self._following(version, playbook):
            if task.enabled and version.accepted_by(task):  # a disabled task keeps the check that says why
                with suppress(NotFound):
                    await self._set_ack(task.id, Ack(ack_status="failed", ack_detail=reason) if reason else None)

    async def _set_ack(self, task_id: str, ack: Ack | None) -> None:
        await self.tasks.amend(task_id, lambda _: {"last_ack": ack})

    async def _following(self, version: Version, playbook: Playbook) -> AsyncIterator[tuple[Task, str | None]]:
        """Each task that takes the playbook's latest version, and why it does not fit this one, if it does not."""
        leading_to_it = {playbook.id, *(each for each, _ in await self.playbooks.versions_falling_back_on(playbook.id))}
        async for task in self.tasks.search(TaskFilter(scope=Scope.of(playbook.ownership), playbooks=leading_to_it)):
            try:
                if runs_it := _follows(task.playbook, version):
                    task.require_fit(version)
                if falls_back := _follows(await self._fallback(task, version), version):
                    version.require_fit_as_fallback()
            except (BadRequest, UnreadablePlaybook) as refusal:
                yield task, str(refusal)
            else:
                if runs_it or falls_back:
                    yield task, None

    async def _fallback(self, task: Task, version: Version) -> PlaybookRef | None:
        if task.fallback or not task.playbook:
            return task.fallback
        its_own = version if _follows(task.playbook, version) else await self.playbooks.version(task.playbook)
        return its_own.definition.fallback if its_own else None


def _follows(ref: PlaybookRef | None, version: Version) -> bool:
    return ref is not None and (ref.id, ref.version) == (version.playbook_id, None)
