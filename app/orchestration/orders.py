"""What reaches a task from Temporal's side: its Schedule's fires, and an operator's signals."""

from dataclasses import dataclass
from datetime import datetime

from app.conversations import derived_id
from app.orchestration.task_schedules import spec_digest
from app.runs.admission import Admission
from app.runs.drafts import manual_run
from app.schedules.firing import Firer
from app.tasks.editing import TaskEditor
from app.tasks.models import Pause
from app.tasks.store import TaskStore
from workflows.messages import Command, Firing, Order

OPERATOR = "an operator, through Temporal"


@dataclass(frozen=True)
class Orders:
    tasks: TaskStore
    editor: TaskEditor
    firer: Firer
    admission: Admission

    async def fire(self, firing: Firing) -> None:
        task = await self.tasks.find(firing.task_id)
        if not (task and firing.at and (timetable := self.firer.policy.in_force(task))):
            return
        at = datetime.fromisoformat(firing.at)
        # Temporal does not say who fired a Schedule. If its spec did not, an operator did.
        if firing.spec == spec_digest(timetable) and not timetable.covers(at):
            await self.admission.admit(manual_run(task, OPERATOR, derived_id("triggered", task.id, firing.at)))
        else:
            await self.firer.fire_due(task, at)

    async def obey(self, order: Order) -> None:
        if order.command is Command.RUN_NOW:
            await self.admission.admit(manual_run(await self.tasks.get(order.task_id), OPERATOR, order.run_id))
        else:
            pause = Pause(reason=f"Paused by {OPERATOR}.") if order.command is Command.PAUSE else None
            await self.editor.pause(order.task_id, pause)
