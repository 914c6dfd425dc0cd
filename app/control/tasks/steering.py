"""What people ask of tasks. Each change is stored, and then synced."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime

from app.control.audit import Actor
from app.control.tasks import owners
from app.control.tasks.editing import TaskEditor
from app.control.tasks.secrets import Rotated, RotationRequest
from app.control.tasks.sync import TaskSync
from app.control.tasks.writing import TaskWriter
from app.definitions.playbooks.models import PlaybookRef
from app.definitions.tasks.models import NewOwner, Pause, Saved, Task, TaskInput
from app.definitions.tasks.store import TaskStore
from app.kit.errors import Conflict, Forbidden
from app.kit.etags import UNCONDITIONAL, Precondition
from app.kit.idempotency import KeyedRequest
from app.kit.identity.access import SERVICE, Permission, require
from app.kit.identity.caller import Caller
from app.outputs.chat import ChatThreads


@dataclass(frozen=True)
class TaskControl:
    tasks: TaskStore
    editor: TaskEditor
    sync: TaskSync
    chat: ChatThreads
    writer: TaskWriter
    spent_budget: Callable[[Task], Awaitable[str | None]]

    async def create(self, given: TaskInput, caller: Caller, request: KeyedRequest | None) -> Saved:
        return await self._synced(await self.editor.create(given, caller, request=request))

    async def update(self, task_id: str, given: TaskInput, caller: Caller, expected: Precondition) -> Saved:
        await self.tasks.permitted(task_id, caller, Permission.EDIT)
        return await self._synced(await self.editor.update(task_id, given, caller, expected))

    async def disable(self, task_id: str, actor: Actor) -> Task:
        task = await self.writer.amend(task_id, {"enabled": False}, actor, "disable_task")
        await self.sync.after_edit(task_id)
        return task

    async def delete(self, task_id: str, actor: Actor, expected: Precondition = UNCONDITIONAL) -> None:
        stored = await self.tasks.stored(task_id)
        if isinstance(actor, Caller):
            require(actor, Permission.EDIT, stored.ownership)
        await self.writer.delete(task_id, stored.owner_id, actor, expected)
        await self.writer.audit.leave_to(stored.ownership.team, task_id=task_id)
        await self.sync.after_deletion(task_id)

    async def hand_over(self, task_id: str, owner: NewOwner, caller: Caller, expected: Precondition) -> Saved:
        require(caller, Permission.ADMINISTER, SERVICE)
        expected.require((await self.tasks.get(task_id)).etag)  # now too, so that a refusal unshares nothing
        await self.chat.unshare(task_id)
        saved = await owners.hand_over(self.editor, task_id, owner, caller, expected)
        await self.chat.move_thread(saved.task)
        return await self._synced(saved)

    async def take_over(
        self, task_id: str, caller: Caller, expected: Precondition, seen: list[PlaybookRef] | None
    ) -> Saved:
        await self.tasks.permitted(task_id, caller, Permission.EDIT)
        return await self._synced(await owners.take_over(self.editor, task_id, caller, expected, seen=seen))

    async def rotate_secret(
        self, task_id: str, given: RotationRequest, caller: Caller, request: KeyedRequest | None, expected: Precondition
    ) -> Rotated:
        """Whoever knows the secret can put words into a run, so this too makes a member the owner."""
        stored = await self.tasks.permitted(task_id, caller, Permission.EDIT)
        rotated = await self.editor.secrets.rotate(task_id, given, caller, request, expected, self.editor.vet)
        if stored.ownership.team:
            await self.sync.after_edit(task_id)
        return rotated

    async def pause(self, task_id: str, caller: Caller, expected: Precondition) -> Saved:
        await self.tasks.accessible(task_id, caller, Permission.RUN)
        pause = Pause(reason=f"Paused by {caller.email}.")
        return await self._synced(Saved(await self.writer.pause(task_id, pause, caller, expected)))

    async def resume(
        self,
        task_id: str,
        caller: Caller,
        expected: Precondition,
        since: datetime | None,
        seen: list[PlaybookRef] | None = None,
    ) -> Saved:
        task = await self.tasks.accessible(task_id, caller, Permission.RUN)
        if task.awaits_owner:
            if not caller.owns(task.owner_id):
                raise Forbidden(f"The task was handed to {task.owner_id}. They can resume it, or you can take it over.")
            return await self.take_over(task_id, caller, expected, seen)
        if task.paused and task.paused.cause == "budget" and (spent := await self.spent_budget(task)):
            raise Conflict(f"The task cannot be resumed: {spent}.")
        return await self._synced(Saved(await self.writer.pause(task_id, None, caller, expected, since)))

    async def _synced(self, saved: Saved) -> Saved:
        await self.sync.after_edit(saved.task.id)
        return saved
