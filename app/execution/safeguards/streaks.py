"""Pausing a task that keeps failing. The streak is read from its runs when one fails, so a success costs nothing."""

from datetime import timedelta

from app.control.tasks.sync import TaskSync
from app.definitions.tasks.models import Pause, Task
from app.execution.safeguards.pausing import pause_unless_paused
from app.kit.clock import now
from app.kit.storage.mongo import Database, Document
from app.runs.models import Reason, Run, State
from app.runs.storage.indexes import NEWEST_FIRST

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
    def __init__(self, database: Database, sync: TaskSync, default_limit: int, first_trial_after: timedelta) -> None:
        self._runs = database.runs
        self._sync = sync
        self._default_limit = default_limit
        self._first_trial_after = first_trial_after

    def follows(self, run: Run, task: Task) -> bool:
        if run.state is not State.SUCCESS:
            return run.reason in OWN_FAULTS and self._limit(task) > 0
        # A resumed run keeps its old place in the history, so by itself it would end no streak.
        return run.origin.trigger != "fallback" and (
            _paused_for_failures(task) or bool(run.resumed_by and self._limit(task))
        )

    async def apply(self, run: Run, task: Task) -> None:
        await (self._end_streak if run.state is State.SUCCESS else self._extend_streak)(run, task)

    async def _end_streak(self, run: Run, task: Task) -> None:
        def recovered(current: Task) -> Document:
            return {"resumed_at": run.finished_at} | ({"paused": None} if _paused_for_failures(current) else {})

        await self._sync.tasks.amend(task.id, recovered)
        if task.paused:
            await self._sync.after_edit(task.id)

    async def _extend_streak(self, run: Run, task: Task) -> None:
        limit = self._limit(task)
        latest = self._runs.find({"task_id": task.id} | DECISIVE, ["state", "finished_at"], sort=NEWEST_FIRST)
        failures = [
            each
            async for each in latest.limit(limit)
            if each["state"] != State.SUCCESS and (task.resumed_at is None or each["finished_at"] > task.resumed_at)
        ]
        if len(failures) == limit:
            reason = f"Paused after {limit} failed runs in a row. One run is tried now and then, until one succeeds."
            pause = Pause(cause="failures", reason=reason, next_trial_at=now() + self._first_trial_after)
            await pause_unless_paused(self._sync, task.id, pause)

    def _limit(self, task: Task) -> int:
        own = task.budget.max_consecutive_failures if task.budget else None
        return self._default_limit if own is None else own


def _paused_for_failures(task: Task) -> bool:
    return task.paused is not None and task.paused.cause == "failures"
