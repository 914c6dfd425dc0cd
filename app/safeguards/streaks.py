"""Pausing a task that keeps failing. The streak is read from its runs when one fails, so a success costs nothing."""

from app.orchestration.sync import TaskSync
from app.runs.models import Reason, Run, State
from app.runs.store import NEWEST_FIRST
from app.safeguards.pausing import pause_unless_paused
from app.storage.mongo import Database
from app.tasks.models import Pause, Task

OWN_FAULTS = (
    Reason.AGENT_ERROR,
    Reason.CANNOT_RUN,
    Reason.APPROVAL_EXPIRED,
    Reason.EVENT_TIMEOUT,
    Reason.OUTCOME_UNKNOWN,
)
# The runs that extend a streak or end it. A fallback that succeeds says nothing for the task.
# Of cancelled runs, only a dismissed review has one of these reasons.
DECISIVE = {
    "state": {"$in": [State.SUCCESS, State.FAILED, State.NEEDS_REVIEW, State.CANCELLED]},
    "reason": {"$in": [None, *OWN_FAULTS]},
    "worker_lost": False,
    "trigger": {"$ne": "fallback"},
}


class PauseAfterFailures:
    def __init__(self, database: Database, sync: TaskSync, default_limit: int) -> None:
        self._runs = database.runs
        self._sync = sync
        self._default_limit = default_limit

    def follows(self, run: Run, task: Task) -> bool:
        recovered = run.state is State.SUCCESS and run.resumed_by and run.trigger != "fallback"
        return bool(run.reason in OWN_FAULTS or recovered) and self._limit(task) > 0

    async def apply(self, run: Run, task: Task) -> None:
        if run.state is State.SUCCESS:  # a resumed run keeps its old place in the history, so it would end no streak
            await self._sync.tasks.amend(task.id, lambda _: {"resumed_at": run.finished_at})
            return
        limit = self._limit(task)
        latest = self._runs.find({"task_id": task.id} | DECISIVE, ["state", "finished_at"], sort=NEWEST_FIRST)
        failures = [
            each
            async for each in latest.limit(limit)
            if each["state"] != State.SUCCESS and (task.resumed_at is None or each["finished_at"] > task.resumed_at)
        ]
        if len(failures) == limit:
            reason = f"Paused after {limit} failed runs in a row. Fix the cause, then resume the task."
            await pause_unless_paused(self._sync, task.id, Pause(cause="failures", reason=reason))

    def _limit(self, task: Task) -> int:
        own = task.budget.max_consecutive_failures if task.budget else None
        return self._default_limit if own is None else own
