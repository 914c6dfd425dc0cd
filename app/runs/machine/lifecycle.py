"""Opening an attempt, ending a run, and finalizing it."""

from datetime import datetime

from app.kit.ids import derived_id
from app.runs.machine._change import annotate, change, change_approval, change_attempt
from app.runs.models import Attempt, Reason, Run, State
from app.runs.steps import items_in_words


def open_attempt(run: Run, now: datetime, context_id: str | None = None) -> Run:
    """A new attempt of the current step, which by default has a context of its own at the agent."""
    if not context_id:
        # A later attempt must not see half of an earlier one. A follow-up means nothing outside its parent's context.
        fresh = run.attempts and not run.conversation.parent_run_id
        first = run.conversation.execution_context_id or derived_id("run", run.task_id, run.run_id)
        context_id = derived_id("attempt", run.key, len(run.attempts)) if fresh else first
    attempt = Attempt(
        step=run.step,
        number=run.attempt_number,
        state=State.QUEUED,
        started_at=now,
        execution_context_id=context_id,
        requested_by=None if run.begun_since_queued else run.resumed_by,
    )
    started_at = run.started_at if run.attempts else now
    return change(run, started_at=started_at, execution_context_id=context_id, attempts=[*run.attempts, attempt])


def finish(run: Run, state: State, reason: Reason | None, error: str | None, now: datetime) -> Run:
    """Ends the run, and with it an attempt or an approval that is still open.

    Whatever ends it, an item that may have acted is named, and makes a review of what would be a failure.
    """
    listed = run.current_step.items if run.fans_out else None
    if listed and listed.in_review and reason is not Reason.OUTCOME_UNKNOWN:
        error = f"{error} The outcome of {items_in_words(listed.in_review)} is unknown: check what was done."
        if state is State.FAILED:
            state, reason = State.NEEDS_REVIEW, Reason.OUTCOME_UNKNOWN
    if run.has_open_attempt:
        run = change_attempt(run, state=state, error=error, finished_at=now)
    if run.approvals and run.approvals[-1].status == "pending":
        run = change_approval(run, status="withdrawn")
    return change(run, state=state, reason=reason, error=error, finished_at=now, not_before=None, lease=None)


def abort(run: Run, error: str, now: datetime) -> Run:
    """Ends a run that cannot go on for a fault of ours or of its document."""
    if run.state is State.RUNNING and not run.journaled:  # a resumption would find a write in the journal
        return finish(run, State.NEEDS_REVIEW, Reason.OUTCOME_UNKNOWN, f"{error} The agent may have acted.", now)
    return finish(run, State.FAILED, Reason.CANNOT_RUN, error, now)


def extend_skipped(record: Run, later: Run, count: int, error: str) -> Run:
    """One record stands for a whole stretch of skipped fires, and takes in those of the next."""
    last = later.origin.scheduled_for
    return change(record, scheduled_for=last, missed_count=count, error=error, finished_at=later.finished_at)


def begin_finalizing(run: Run) -> Run:
    """The run stays in its queue and is due, even if it waits for approval, so a crash skips no hook."""
    return change(run, finalizing=True, not_before=None)


def end_finalizing(run: Run, failed_hooks: list[str], now: datetime) -> Run:
    expiry = run.approvals[-1].expires_at if run.state is State.WAITING_APPROVAL else None
    due_at = now if failed_hooks else None
    return change(run, finalizing=False, not_before=expiry, failed_hooks=failed_hooks, hooks_due_at=due_at)


def note_hooks(run: Run, failed_hooks: list[str], due_at: datetime | None) -> Run:
    return annotate(run, failed_hooks=failed_hooks, hooks_due_at=due_at)
