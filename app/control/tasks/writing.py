"""Writes to tasks that go on the audit record."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from app.control.audit import Actor, AuditTrail, author_of
from app.definitions.tasks.documents import task_fields
from app.definitions.tasks.models import Pause, Task, TaskDefinition
from app.definitions.tasks.revisions import with_first_revision
from app.definitions.tasks.store import TaskStore
from app.kit.clock import now
from app.kit.diffs import edited_fields
from app.kit.errors import PreconditionFailed
from app.kit.etags import UNCONDITIONAL, Precondition
from app.kit.identity.caller import Caller


@dataclass(frozen=True)
class TaskWriter:
    store: TaskStore
    audit: AuditTrail

    async def insert(self, task: Task, caller: Caller) -> bool:
        subject = task.request_id or task.id  # a retry of the request may choose another id
        async with self.audit.recording(caller, "create_task", [task.owner_id], subject, task_id=task.id) as entry:
            entry.confirmed = await self.store.insert(with_first_revision(task, author_of(caller, entry.action)))
        return entry.confirmed

    async def delete(self, task_id: str, owner: str | None, actor: Actor, expected: Precondition) -> None:
        async with self.audit.recording(actor, "delete_task", [owner], task_id, task_id=task_id) as entry:
            entry.confirmed = await self.store.delete(task_id, expected)

    async def pause(
        self,
        task_id: str,
        pause: Pause | None,
        actor: Actor,
        expected: Precondition = UNCONDITIONAL,
        since: datetime | None = None,
    ) -> Task:
        """None ends a pause: any, or only the one that began at `since`."""

        async def change(task: Task) -> Task:
            expected.require(task.etag)
            if task.paused and since not in (None, task.paused.since):
                raise PreconditionFailed(f"The task has been paused again since it was read. {task.paused.reason}")
            resumed = {"resumed_at": now()} if task.paused and not pause else {}
            return task.model_copy(update={"paused": pause, **resumed})

        return await self.edit(task_id, change, actor, "pause_task" if pause else "resume_task")

    async def amend(self, task_id: str, fields: dict[str, Any], actor: Actor, action: str) -> Task:
        async def change(task: Task) -> Task:
            return task.model_copy(update=fields)

        return await self.edit(task_id, change, actor, action)

    async def edit(self, task_id: str, change: Callable[[Task], Awaitable[Task]], actor: Actor, action: str) -> Task:
        """The store's `edit`, on the audit record unless it changes nothing."""

        async def replace(stored: Task, edited: Task) -> bool:
            fields = edited_fields(_audited(stored), _audited(edited))
            if not fields and _pauses(stored) == _pauses(edited):
                return await self.store.replace(stored, edited)
            owners, facts = [stored.owner_id, edited.owner_id], {"task_id": task_id, "fields": fields}
            async with self.audit.recording(actor, action, owners, task_id, stored.edits, **facts) as entry:
                entry.confirmed = await self.store.replace(stored, edited)
            return entry.confirmed

        return await self.store.edit(task_id, change, replace, author_of(actor, action))


def _audited(task: Task) -> dict[str, Any]:
    fields = task_fields(task)
    return {name: fields.get(name) for name in (*TaskDefinition.model_fields, "trigger", "owner_id", "owner_sub")}


def _pauses(task: Task) -> object:
    return task.paused and task.paused.reason, task.schedule_paused
