"""The half-open state of a failure pause: one run is tried now and then, at growing gaps."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from app.definitions.tasks.models import Pause, Task
from app.definitions.tasks.store import TaskStore
from app.kit.clock import now
from app.runs.models import Run

MOST_DOUBLINGS = 6


def lets_through(task: Task, run_id: str, moment: datetime, *, begun: bool) -> bool:
    """Whether the task's pause, if it has one, lets this queued run be dispatched."""
    if not (task.paused and task.holds(begun=begun)):
        return True
    return task.paused.trial_run_id == run_id or task.paused.trial_is_due(moment)


def seconds_to_trial(task: Task, moment: datetime) -> float | None:
    at = task.paused.next_trial_at if task.paused else None
    return (at - moment).total_seconds() if at and at > moment else None


@dataclass(frozen=True)
class Trials:
    tasks: TaskStore
    first_gap: timedelta

    async def claim(self, run: Run, task: Task) -> bool:
        """Whether the run may start. Of several that a due trial has let through, only one does."""
        if not (task.paused and task.holds(begun=bool(run.attempts))) or task.paused.trial_run_id == run.run_id:
            return True

        def claimed(current: Task) -> dict[str, Pause]:
            if not ((pause := current.paused) and pause.trial_is_due(now())):
                return {}
            gap = self.first_gap * 2 ** min(pause.trials + 1, MOST_DOUBLINGS)
            trial = {"trials": pause.trials + 1, "trial_run_id": run.run_id, "next_trial_at": now() + gap}
            return {"paused": pause.model_copy(update=trial)}

        pause = (await self.tasks.amend(task.id, claimed)).paused
        return pause is None or pause.trial_run_id == run.run_id
