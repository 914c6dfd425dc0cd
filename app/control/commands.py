"""What reaches a task from Temporal's side: its Schedule's fires and pauses, and an operator's signals."""

from dataclasses import dataclass, field
from datetime import datetime

from app.control.audit import AuditTrail
from app.control.tasks.writing import TaskWriter
from app.control.temporal.schedules import TaskSchedules
from app.definitions.tasks.models import Pause, Task
from app.definitions.tasks.schedule_policy import SchedulePolicy
from app.definitions.tasks.store import TaskStore
from app.definitions.tasks.triggers import TimedTrigger
from app.kit.clock import now
from app.kit.concurrency.background import for_each
from app.kit.concurrency.batching import Cohorts
from app.kit.ids import derived_id
from app.runs.admission.admission import Admission
from app.runs.drafts import manual_run
from app.triggers.schedules import Firer
from workflows.messages import Command, CommandRequest, Firing

OPERATOR = "an operator, through Temporal"


@dataclass(frozen=True)
class Commands:
    tasks: TaskStore
    writer: TaskWriter
    policy: SchedulePolicy
    schedules: TaskSchedules
    firer: Firer
    admission: Admission
    audit: AuditTrail
    _fires: Cohorts = field(default_factory=lambda: Cohorts(1.0))

    async def fire(self, firing: Firing) -> None:
        await self._fires.join()  # Temporal hands over Schedules that are due together one by one
        task = await self.tasks.find(firing.task_id)
        if not (task and firing.at and (timetable := self.policy.in_force(task))):
            return
        at = datetime.fromisoformat(firing.at)
        # A fire that the spec does not explain is an operator's, or else was left waiting by an earlier spec.
        if not timetable.covers(at) and await self.schedules.was_triggered(task.id, at):
            await self._run_now(task, derived_id("triggered", task.id, firing.at))
        else:
            await self.firer.fire_due(task, at)

    async def apply(self, request: CommandRequest) -> None:
        if request.command is Command.RUN_NOW:
            await self._run_now(await self.tasks.get(request.task_id), request.run_id)
        else:
            pause = Pause(reason=f"Paused by {OPERATOR}.") if request.command is Command.PAUSE else None
            await self.writer.pause(request.task_id, pause, "temporal")

    async def mirror_pauses(self) -> None:
        """Stores which Schedules an operator has paused, for the REST API and for when they are created again."""
        listed = set(await self.schedules.notes(paused=True))
        await for_each(listed ^ set(await self.tasks.with_paused_schedule()), self._mirror_pause)

    async def _mirror_pause(self, task_id: str) -> None:
        task, paused = await self.tasks.get(task_id), await self.schedules.is_paused(task_id)
        if paused is None:  # the pause outlasts the Schedule, unless the task no longer has a use for one
            paused = task.schedule_paused and isinstance(task.trigger, TimedTrigger)
        if paused != task.schedule_paused:
            change = {"schedule_paused": paused, "unpause_seen_at": None if paused else now()}
            await self.writer.amend(task_id, change, "temporal", "pause_schedule" if paused else "unpause_schedule")

    async def _run_now(self, task: Task, run_id: str) -> None:
        ids = {"task_id": task.id, "run_id": run_id}
        async with self.audit.recording("temporal", "run_task", [task.owner_id], run_id, **ids) as entry:
            entry.confirmed = not (await self.admission.admit(manual_run(task, OPERATOR, run_id))).duplicate
