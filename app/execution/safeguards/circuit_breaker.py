"""Pausing a task that keeps failing, and then trying one run now and then, at growing gaps.

The streak is counted when a run fails, so a success costs nothing.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from app.control.tasks.sync import TaskSync
from app.definitions.tasks.models import Pause, Task
from app.definitions.tasks.store import TaskStore
from app.execution.safeguards.pausing import impose_pause
from app.kit.clock import now
from app.kit.settings import Settings
from app.runs.models import Reason, Run, State
from app.runs.storage.counts import RunCounts

MOST_DOUBLINGS = 6
OWN_FAULTS = (
    Reason.AGENT_ERROR,
    Reason.INVALID_OUTPUT,
    Reason.CANNOT_RUN,
    Reason.APPROVAL_EXPIRED,
    Reason.EVENT_TIMEOUT,
    Reason.OUTCOME_UNKNOWN,
    Reason.OVER_BUDGET,
)


@dataclass(frozen=True)
class CircuitBreaker:
    tasks: TaskStore
    counts: RunCounts
    sync: TaskSync
    settings: Settings

    def follows(self, run: Run, task: Task) -> bool:
        if run.state is not State.SUCCESS:
            return run.reason in OWN_FAULTS and self._limit(task) > 0
        # A resumed run keeps its old place in the history, so the count alone would miss its success.
        resumed = bool(run.resumed_by and self._limit(task))
        return run.origin.trigger != "fallback" and (resumed or _paused_for_failures(task))

    async def apply(self, run: Run, task: Task) -> None:
        limit = self._limit(task)
        if run.state is State.SUCCESS:
            await self._end_streak(run, task)
        elif await self.counts.failures(task.id, OWN_FAULTS, latest=limit, since=task.resumed_at) == limit:
            failures = "a failed run" if limit == 1 else f"{limit} failed runs in a row"
            reason = f"Paused after {failures}. One run is tried now and then, until one succeeds."
            pause = Pause(cause="failures", reason=reason, next_trial_at=self._next_trial(0))
            await impose_pause(self.tasks, self.sync, task.id, pause)

    async def claim_trial(self, run: Run, task: Task) -> bool:
        """Whether the run may start. Of several that a due trial has let through, only one does."""
        if not (task.paused and task.holds(begun=bool(run.attempts))) or task.paused.trial_run_id == run.run_id:
            return True

        def claimed(current: Task) -> dict[str, Pause]:
            if not ((pause := current.paused) and pause.trial_is_due(now())):
                return {}
            trials = pause.trials + 1
            trial = {"trials": trials, "trial_run_id": run.run_id, "next_trial_at": self._next_trial(trials)}
            return {"paused": pause.model_copy(update=trial)}

        pause = (await self.tasks.amend(task.id, claimed)).paused
        return pause is None or pause.trial_run_id == run.run_id

    def _next_trial(self, trials: int) -> datetime:
        return now() + timedelta(seconds=self.settings.failure_pause_trial_seconds * 2 ** min(trials, MOST_DOUBLINGS))

    async def _end_streak(self, run: Run, task: Task) -> None:
        def recovered(latest: Task) -> dict[str, object]:
            return {"resumed_at": run.finished_at, "paused": None if _paused_for_failures(latest) else latest.paused}

        await self.tasks.amend(task.id, recovered)
        if task.paused:
            await self.sync.after_edit(task.id)

    def _limit(self, task: Task) -> int:
        own = task.budget.max_consecutive_failures if task.budget else None
        return self.settings.budget_max_consecutive_failures if own is None else own


def lets_through(task: Task, run_id: str, moment: datetime, *, begun: bool) -> bool:
    """Whether the task's pause, if it has one, lets this queued run be dispatched."""
    if not (task.paused and task.holds(begun=begun)):
        return True
    return task.paused.trial_run_id == run_id or task.paused.trial_is_due(moment)


def seconds_to_trial(task: Task, moment: datetime) -> float | None:
    at = task.paused.next_trial_at if task.paused else None
    return (at - moment).total_seconds() if at and at > moment else None


def _paused_for_failures(task: Task) -> bool:
    return task.paused is not None and task.paused.cause == "failures"
