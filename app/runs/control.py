"""What people ask of runs: start one, cancel one, resume one."""

from dataclasses import dataclass

from app.clock import now
from app.errors import Conflict
from app.identity.caller import Caller
from app.runs import lifecycle
from app.runs.admission import Admission, Announcer
from app.runs.drafts import manual_run
from app.runs.models import Run, State
from app.runs.store import RunStore
from app.tasks.models import Task
from app.tasks.store import TaskStore


@dataclass(frozen=True)
class RunControl:
    """A run acts as its task's present owner, so it is the task that a caller needs access to."""

    tasks: TaskStore
    runs: RunStore
    admission: Admission
    announcer: Announcer

    async def start(self, task: Task, by: str) -> str:
        return (await self.admission.admit(manual_run(task, by))).run_id

    async def readable(self, run_id: str, caller: Caller) -> Run:
        """Whoever owned the task at the time may still read a run."""
        run = await self.runs.get(run_id)
        if not caller.may_access(run.owner_id):
            caller.require_access(await self.tasks.owner_of(run.task_id))
        return run

    async def cancel(self, run_id: str, caller: Caller) -> Run:
        while True:  # until no worker changes the run under our hands
            run, _ = await self._accessible(run_id, caller)
            if run.state is State.CANCELLED:
                return run
            if run.state.finished or not run.steps:
                raise Conflict(f"Only a queued or running run can be cancelled, and this one is {run.state}.")
            if run.lease:
                if await self.runs.ask_to_cancel(run, caller.email):
                    return run.changed(cancelled_by=caller.email)
                continue
            cancelled = lifecycle.cancel(run, caller.email, now())
            if await self._save(run, cancelled):
                return cancelled

    async def resume(self, run_id: str, caller: Caller) -> Run:
        while True:
            run, task = await self._accessible(run_id, caller)
            resumed = lifecycle.resume(run, task, caller.email, now())
            if await self._save(run, resumed):
                return resumed

    async def _accessible(self, run_id: str, caller: Caller) -> tuple[Run, Task]:
        run = await self.runs.get(run_id)
        return run, await self.tasks.accessible(run.task_id, caller)

    async def _save(self, before: Run, after: Run) -> bool:
        if saved := await self.runs.save(before, after):
            self.announcer.wake(after.task_id)
        return saved
