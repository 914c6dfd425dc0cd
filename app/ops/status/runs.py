"""The runs that a caller may list, and why a queued one has not started."""

from dataclasses import dataclass, replace

from pydantic import BaseModel, Field

from app.definitions.tasks.store import TaskStore
from app.kit.errors import NotFound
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

    async def page(self, query: RunQuery, caller: Caller) -> list[Listed]:
        found = await self.history.page(replace(query, owner=caller.scope))
        return [each for each in found if caller.may_access(each.run.owner_id)]

    async def page_of_task(self, task_id: str, query: RunQuery, caller: Caller) -> list[Listed]:
        query = replace(query, task_id=task_id)
        try:
            caller.require_access(await self.tasks.owner_of(task_id))
        except NotFound:  # CAIPE could leave runs behind when it deleted a task
            if not (left := await self.history.page(query)):
                raise
            return [each for each in left if caller.may_access(each.run.owner_id)]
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
        first = await self.runs.queue.first(run.task_id, run.scheduling.partition)
        if first and first.run_id != run.run_id:
            doing = "waits for an approval" if first.state is State.WAITING_APPROVAL else "has to finish first"
            return Waiting(message=f"An earlier run of the task {doing}.", behind_run_id=first.run_id)
        return Waiting(message="The run waits for a worker with a free slot.")
