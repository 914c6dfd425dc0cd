"""Pausing a task that keeps failing. The streak is counted when a run fails, so a success costs nothing."""

from dataclasses import dataclass
from datetime import timedelta

from app.control.tasks.sync import TaskSync
from app.definitions.tasks.models import Pause, Task
from app.definitions.tasks.store import TaskStore
from app.execution.safeguards.pausing import impose_pause
from app.kit.clock import now
from app.runs.models import Reason, Run, State
from app.runs.storage.counts import RunCounts

OWN_FAULTS = (
    Reason.AGENT_ERROR,
    Reason.CANNOT_RUN,
    Reason.APPROVAL_EXPIRED,
    Reason.EVENT_TIMEOUT,
    Reason.OUTCOME_UNKNOWN,
)


@dataclass(frozen=True)
class PauseAfterFailures:
    tasks: TaskStore
    counts: RunCounts
    sync: TaskSync
    default_limit: int
    first_trial_after: timedelta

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
            pause = Pause(cause="failures", reason=reason, next_trial_at=now() + self.first_trial_after)
            await impose_pause(self.tasks, self.sync, task.id, pause)

    async def _end_streak(self, run: Run, task: Task) -> None:
        def recovered(latest: Task) -> dict[str, object]:
            return {"resumed_at": run.finished_at, "paused": None if _paused_for_failures(latest) else latest.paused}

        await self.tasks.amend(task.id, recovered)
        if task.paused:
            await self.sync.after_edit(task.id)

    def _limit(self, task: Task) -> int:
        own = task.budget.max_consecutive_failures if task.budget else None
        return self.default_limit if own is None else own


def _paused_for_failures(task: Task) -> bool:
    return task.paused is not None and task.paused.cause == "failures"
