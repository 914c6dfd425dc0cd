"""The requests for approval that a caller may see. An approver sees these, and neither their runs nor their tasks."""

from dataclasses import dataclass, replace

from app.definitions.tasks.filters import TaskFilter
from app.definitions.tasks.models import Task
from app.definitions.tasks.store import TaskStore
from app.kit.errors import Forbidden
from app.kit.identity.access import Ownership, Permission, allows, principals_of, require, scope_of
from app.kit.identity.caller import Caller
from app.runs.approvals import Approval
from app.runs.approvers import barred_from, ownership_of
from app.runs.machine import approvals
from app.runs.machine.items import run_of
from app.runs.machine.steps import at_step
from app.runs.message import message_for
from app.runs.models import Run
from app.runs.storage.store import RunStore
from app.senders.json_text import as_json


@dataclass(frozen=True)
class Request:
    """An approval, as it stands for one caller."""

    approval: Approval
    run: Run
    task: Task
    caller: Caller

    @property
    def ownership(self) -> Ownership:
        return ownership_of(self.approval, self.run, self.task)

    def allows(self, permission: Permission) -> bool:
        return allows(self.caller, permission, self.ownership)

    @property
    def is_own(self) -> bool:
        """The caller asked for the run, and someone else must approve it."""
        return self.caller.email.lower() in barred_from(self.approval, self.run, self.task)

    @property
    def may_approve(self) -> bool:
        needed = Permission.INSTRUCT if self.approval.kind == "form_input" else Permission.DECIDE
        return self.allows(needed) and not self.is_own

    def require_may_approve(self) -> None:
        if self.is_own:
            raise Forbidden("The run was started by you, or in your name, so someone else must approve it.")
        if self.approval.kind == "form_input":
            require(self.caller, Permission.INSTRUCT, self.ownership)


@dataclass(frozen=True)
class Requests:
    tasks: TaskStore
    runs: RunStore

    async def get(self, approval_id: str, caller: Caller, *, to_decide: bool = False) -> Request:
        """Whoever owned the task at the time may still read it."""
        run = await self.runs.find(approvals.run_id_of(approval_id))
        if not (run and (task := (await self._tasks_of([run])).get(run.task_id))):
            raise approvals.no_such_approval()
        request = Request(approvals.find(run, approval_id), run, task, caller)
        if to_decide or not caller.owns(run.owner_id):
            require(caller, Permission.DECIDE, request.ownership, "approval")
        return request

    async def pending(self, caller: Caller, task_id: str | None, after: str, limit: int) -> list[Request]:
        """Oldest first. The queries find every one that may be the caller's, and the policy has the last word."""
        names = principals_of(caller)
        if visible := await self.tasks.visible(scope_of(caller)):
            visible = replace(visible, task_ids=visible.task_ids | await self.tasks.ids(TaskFilter(approvers=names)))
        found: list[Request] = []
        while len(found) < limit:
            runs = await self.runs.inbox.page_of_approvals(visible, names, task_id, after, limit)
            tasks = await self._tasks_of(runs)
            page = (Request(run.approvals[-1], run, tasks[run.task_id], caller) for run in runs if run.task_id in tasks)
            found += [request for request in page if request.allows(Permission.DECIDE)]
            if len(runs) < limit:
                break
            after = runs[-1].approvals[-1].id
        return found[:limit]

    async def held_back(self, request: Request) -> str:
        """What a pending gate keeps from being sent. One that stands before a list shows the items as well."""
        run, index = request.run, request.approval.item
        if index is not None:
            own = run_of(await self.runs.items.get(run, run.step, index), run, run.step)
            return message_for(at_step(own, run.step))
        if not run.fans_out:
            return message_for(run)
        listed = [f"{each.index + 1}. {as_json(each.value)}" for each in await self.runs.items.not_done(run)]
        return "\n".join([message_for(run), "", "For each of these items:", *listed])

    async def _tasks_of(self, runs: list[Run]) -> dict[str, Task]:
        ids = {run.task_id for run in runs}
        return {task.id: task async for task in self.tasks.search(TaskFilter(ids=ids))} if ids else {}
