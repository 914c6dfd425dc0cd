"""How a run moves from state to state. Pure: each function returns the run as it should be stored next."""

from datetime import datetime, timedelta

from app.definitions.tasks.models import Task
from app.kit.conversations import derived_id
from app.kit.errors import Conflict
from app.runs.models import Attempt, Lease, Reason, Run, State

MOST_ATTEMPTS = 200


def finish(run: Run, state: State, reason: Reason | None, error: str | None, now: datetime) -> Run:
    """Ends the run, and with it an attempt or an approval that is still open."""
    if run.open_attempt:
        run = run.with_last_attempt(state=state, error=error, finished_at=now)
    approvals = [
        each.model_copy(update={"status": "withdrawn"}) if each.status == "pending" else each for each in run.approvals
    ]
    return run.changed(
        state=state, reason=reason, error=error, finished_at=now, approvals=approvals, not_before=None, lease=None
    )


def cancel(run: Run, by: str, now: datetime) -> Run:
    cancelled = finish(run, State.CANCELLED, Reason.CANCELLED, f"Cancelled by {by}.", now)
    return cancelled.changed(cancelled_by=by, finalizing=cancelled.left_agent_waiting)


def dismiss(run: Run, by: str) -> Run:
    """Closes a review. The reason, the error and the times stay, since they still say what happened."""
    dismissed = run.changed(state=State.CANCELLED, cancelled_by=by)
    # Having no version is what marks a run as CAIPE's.
    return dismissed.model_copy(update={"version": None}) if run.from_caipe else dismissed


def withdraw(run: Run, task: Task, now: datetime) -> Run | None:
    """The run, finished, if its turn has come but it should no longer start."""
    if run.cancelled_by:
        return cancel(run, run.cancelled_by, now)
    if run.unreadable:
        return finish(run, State.FAILED, Reason.CANNOT_RUN, unreadable(run), now)
    if not task.enabled and not run.scheduling.despite_disabled:
        return _drop(run, Reason.TASK_DISABLED, "The task was disabled before this run's turn.", now)
    begun = any(attempt.started_at >= run.queued_at for attempt in run.attempts)
    if task.max_queue_seconds and not begun and now - run.queued_at > timedelta(seconds=task.max_queue_seconds):
        return _drop(
            run, Reason.STALE, f"The run waited longer than max_queue_seconds ({task.max_queue_seconds}).", now
        )
    if run.scheduling.give_up_at and now >= run.scheduling.give_up_at:
        error = f"{run.error} It asked for a longer wait than DISPATCH_WAIT_SECONDS allows."
        return finish(run, State.FAILED, Reason.AGENT_UNAVAILABLE, error, now)
    if run.steps and not (run.current_step.dynamic_agent_id or run.current_step.wait_for):
        return finish(run, State.FAILED, Reason.CANNOT_RUN, "The task names no agent. Edit it and choose one.", now)
    return None


def _drop(run: Run, reason: Reason, error: str, now: datetime) -> Run:
    """`skipped` says that nothing has run. A run that is stopped half-way has failed, and can be resumed."""
    if not (run.calls or run.step):
        return finish(run, State.SKIPPED, reason, error, now)
    return finish(run, State.FAILED, reason, f"{error} What it had done is kept: resume it to go on.", now)


def unreadable(run: Run) -> str:
    return f"These fields of the stored run cannot be read: {', '.join(run.unreadable)}."


def with_attempt(run: Run, now: datetime) -> Run:
    """The run with an attempt open: a new one, unless one is waiting to go on after an approval."""
    if run.open_attempt:
        return run
    # A later attempt must not see half of an earlier one. A follow-up means nothing outside its parent's context.
    fresh = (
        derived_id("attempt", run.run_id, len(run.attempts))
        if run.attempts and not run.conversation.parent_run_id
        else None
    )
    attempt = Attempt(
        step=run.step,
        number=1 + sum(earlier.step == run.step for earlier in run.attempts),
        state=State.QUEUED,
        started_at=now,
        execution_context_id=fresh
        or run.conversation.execution_context_id
        or derived_id("run", run.task_id, run.run_id),
        requested_by=None if run.scheduling.retries else run.resumed_by,
    )
    return run.changed(
        started_at=run.started_at if run.attempts else now,
        execution_context_id=attempt.execution_context_id,
        attempts=[*run.attempts, attempt],
    )


def begin(run: Run, lease: Lease, now: datetime) -> Run:
    run = with_attempt(run, now).with_last_attempt(state=State.RUNNING)
    return run.changed(state=State.RUNNING, reason=None, error=None, not_before=None, worker_lost=False, lease=lease)


def resume(run: Run, task: Task, by: str, now: datetime) -> Run:
    """Queues a new attempt of the step that stopped the run. Finished steps are not repeated."""
    if run.state not in (State.FAILED, State.NEEDS_REVIEW):
        raise Conflict(f"Only a run that failed or needs review can be resumed, and this one is {run.state}.")
    if run.from_caipe:
        raise Conflict("CAIPE's own service made this run and kept too little to repeat it. Run the task instead.")
    if run.unreadable:
        raise Conflict(f"{unreadable(run)} Run the task instead.")
    if run.origin.payload_expired and run.step_gets_payload:
        raise Conflict("The run's payload has expired (PAYLOAD_RETENTION_DAYS). Have its sender deliver it again.")
    if len(run.attempts) >= MOST_ATTEMPTS:
        raise Conflict(f"The run has had {MOST_ATTEMPTS} attempts. Run the task instead.")
    return run.changed(
        state=State.QUEUED,
        reason=None,
        error=None,
        queued_at=now,
        finished_at=None,
        cancelled_by=None,
        resumed_by=by,
        despite_disabled=not task.enabled,
        finalizing=False,
        retries=0,
        waits=0,
        waiting_since=None,
        give_up_at=None,
        failed_hooks=[],
        hooks_due_at=None,
        burst=None,
        awaited=None,
    )
