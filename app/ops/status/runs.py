"""The runs that a caller may list, and why a queued one has not started."""

from dataclasses import dataclass, replace

from pydantic import BaseModel, Field

from app.definitions.tasks.store import TaskStore
from app.kit.errors import NotFound
from app.kit.identity.access import Scope, scope_of
from app.kit.identity.caller import Caller
from app.kit.rollout import Rollout
from app.runs.models import Run, State
from app.runs.storage.history import History, Listed, RunQuery
from app.runs.storage.store import RunStore


class Waiting(BaseModel):
    message: str
    behind_run_id: str | None = Field(None, description="The run that has to finish first.")


@dataclass(frozen=True)
class RunStatus:
    tasks: TaskStore
    runs: RunStore
    history: History
    rollout: Rollout

    async def page(self, query: RunQuery, scope: Scope | None) -> list[Listed]:
        visible = await self.tasks.visible(scope)
        found = await self.history.page(replace(query, visible=visible))
        # MongoDB's way of ignoring case takes more emails to be the same than ours does.
        return [each for each in found if not visible or visible.covers(each.run.owner_id or "", each.run.task_id)]

    async def page_of_task(self, task_id: str, query: RunQuery, caller: Caller) -> list[Listed]:
        query = replace(query, task_id=task_id)
        try:
            await self.tasks.permitted(task_id, caller)
        except NotFound:  # CAIPE could leave runs behind when it deleted a task
            if not await self.page(RunQuery(1, task_id), scope_of(caller)):
                raise
            return await self.page(query, scope_of(caller))
        return await self.history.page(query)

    async def why_waiting(self, run: Run) -> Waiting | None:
        if run.state is not State.QUEUED or run.from_caipe:
            return None
        task = await self.tasks.recent(run.task_id)
        if task and task.paused:
            return Waiting(message=f"The run waits until its task is resumed. {task.paused.reason}")
        if not self.rollout.dispatches(run.workspace):
            return Waiting(message="AUTOMATION_RUNTIME_MODE holds this owner's runs back.")
        if run.error:
            return Waiting(message=run.error)
        first = await self.runs.queue.first_in_partition(run)
        if first and first.run_id != run.run_id:
            doing = "waits for an approval" if first.state is State.WAITING_APPROVAL else "has to finish first"
            return Waiting(message=f"An earlier run of the task {doing}.", behind_run_id=first.run_id)
        return Waiting(message="The run waits for a worker with a free slot.")
