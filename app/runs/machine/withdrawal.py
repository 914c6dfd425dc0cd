"""The reasons for which a run that has reached the front of its queue may not go on."""

from datetime import datetime, timedelta

from app.definitions.tasks.models import Task
from app.runs.machine import approvals, steps
from app.runs.machine.commands import end_as_cancelled
from app.runs.machine.lifecycle import abort, finish
from app.runs.models import Reason, Run, State


def withdraw(run: Run, task: Task, now: datetime) -> Run | None:
    """The run, finished, if there is such a reason."""
    if run.cancelled_by:
        return end_as_cancelled(run, run.cancelled_by, now)
    if run.unreadable:
        return abort(run, run.why_unreadable, now)
    if run.state is State.WAITING_APPROVAL and now >= run.approvals[-1].expires_at:
        return approvals.expire(run, now)
    if not (task.enabled or run.scheduling.despite_disabled):
        return _drop(run, Reason.TASK_DISABLED, "The task was disabled while this run waited.", now)
    limit = task.max_queue_seconds
    if limit and not run.begun_since_queued and now - run.queued_at > timedelta(seconds=limit):
        return _drop(run, Reason.STALE, f"The run waited longer than max_queue_seconds ({limit}).", now)
    if run.scheduling.give_up_at and now >= run.scheduling.give_up_at:
        error = f"{run.error} It asked for a longer wait than DISPATCH_WAIT_SECONDS allows."
        return finish(run, State.FAILED, Reason.AGENT_UNAVAILABLE, error, now)
    if run.steps and not run.has_open_attempt and (problem := steps.problem(run)):
        return abort(run, problem, now)
    return None


def _drop(run: Run, reason: Reason, error: str, now: datetime) -> Run:
    """`skipped` says that nothing was begun. A run that is stopped half-way has failed, and can be resumed."""
    if not run.attempts:
        return finish(run, State.SKIPPED, reason, error, now)
    return finish(run, State.FAILED, reason, f"{error} What it had done is kept: resume it to go on.", now)
