"""How a run moves from state to state. Pure: each function returns the run as it should be stored next."""

import zlib
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from app.agents.interface import Ending, Outcome
from app.agents.transcript import NO_TEXT, Transcript, final_event
from app.conversations import derived_id
from app.errors import Conflict
from app.runs.models import Attempt, Lease, Reason, Run, State
from app.tasks.models import Task

PREVIEW_CHARACTERS = 500
RETRIES = 3
MOST_ATTEMPTS = 200
LONGEST_BACKOFF = timedelta(seconds=30)

_REASONS = {
    Ending.UNAVAILABLE: Reason.AGENT_UNAVAILABLE,
    Ending.NOT_STARTED: Reason.AGENT_NOT_STARTED,
    Ending.UNKNOWN: Reason.OUTCOME_UNKNOWN,
    Ending.FAILED: Reason.AGENT_ERROR,
    Ending.REVOKED: Reason.ACCESS_REVOKED,
}


@dataclass(frozen=True)
class Patience:
    first_backoff: timedelta
    dispatch_wait: timedelta

    def backoff(self, run: Run, tries: int) -> timedelta:
        # Runs that failed together should not all come back together.
        spread = 1 - zlib.crc32(run.run_id.encode()) % 250 / 1000
        return min(self.first_backoff * (1 << min(tries, 10)), max(LONGEST_BACKOFF, self.first_backoff)) * spread


def finish(run: Run, state: State, reason: Reason | None, error: str | None, now: datetime) -> Run:
    return run.changed(state=state, reason=reason, error=error, finished_at=now, not_before=None, lease=None)


def cancel(run: Run, by: str, now: datetime) -> Run:
    return finish(run, State.CANCELLED, Reason.CANCELLED, f"Cancelled by {by}.", now).changed(cancelled_by=by)


def withdraw(run: Run, task: Task, now: datetime) -> Run | None:
    """The run, finished, if its turn has come but it should no longer start."""
    if run.cancelled_by:
        return cancel(run, run.cancelled_by, now)
    if not task.enabled and not run.despite_disabled:
        return finish(run, State.SKIPPED, Reason.TASK_DISABLED, "The task was disabled before this run's turn.", now)
    begun = any(attempt.started_at >= run.queued_at for attempt in run.attempts)
    if task.max_queue_seconds and not begun and now - run.queued_at > timedelta(seconds=task.max_queue_seconds):
        error = f"The run waited longer than max_queue_seconds ({task.max_queue_seconds})."
        return finish(run, State.SKIPPED, Reason.STALE, error, now)
    if not run.steps[run.step].dynamic_agent_id:
        return finish(run, State.FAILED, Reason.AGENT_ERROR, "The task names no agent. Edit it and choose one.", now)
    return None


def begin(run: Run, lease: Lease, now: datetime) -> Run:
    # A later attempt must not see half of an earlier one. A follow-up means nothing outside its parent's context.
    fresh = derived_id("attempt", run.run_id, len(run.attempts)) if run.attempts and not run.parent_run_id else None
    attempt = Attempt(
        step=run.step,
        number=1 + sum(earlier.step == run.step for earlier in run.attempts),
        state=State.RUNNING,
        started_at=now,
        execution_context_id=fresh or run.execution_context_id or derived_id("run", run.task_id, run.run_id),
        requested_by=run.resumed_by,
    )
    return run.changed(
        state=State.RUNNING,
        reason=None,
        error=None,
        not_before=None,
        lease=lease,
        started_at=run.started_at if run.attempts else now,
        execution_context_id=attempt.execution_context_id,
        attempts=[*run.attempts, attempt],
    )


def conclude(run: Run, outcome: Outcome, transcript: Transcript, patience: Patience, now: datetime) -> Run:
    """Ends the attempt under way. What follows depends on how far the call got, since it is not idempotent."""
    if outcome.ending is Ending.UNAVAILABLE:
        return _wait_for_agent(run, outcome, patience, now)
    if outcome.ending is Ending.DONE:
        return finish(_close_attempt(run, State.SUCCESS, None, transcript, now), State.SUCCESS, None, None, now)

    uncertain = outcome.ending is Ending.UNKNOWN
    repeatable = outcome.ending is Ending.NOT_STARTED or (uncertain and run.steps[run.step].read_only)
    state = State.NEEDS_REVIEW if uncertain and not repeatable else State.FAILED
    run = _close_attempt(run, state, outcome.reason, transcript, now)
    if repeatable and run.retries < RETRIES:
        return _requeue(run, outcome, now + patience.backoff(run, run.retries), retries=run.retries + 1)
    advice = " The agent may have acted: check, then resume the run if it should be repeated."
    error = outcome.reason + advice if state is State.NEEDS_REVIEW else outcome.reason
    return finish(run, state, _REASONS[outcome.ending], error, now)


def interrupt(run: Run, by: str, transcript: Transcript, now: datetime) -> Run:
    """Ends the attempt under way because someone cancelled the run."""
    return cancel(_close_attempt(run, State.CANCELLED, None, transcript, now), by, now)


def resume(run: Run, task: Task, by: str, now: datetime) -> Run:
    if run.state not in (State.FAILED, State.NEEDS_REVIEW):
        raise Conflict(f"Only a run that failed or needs review can be resumed, and this one is {run.state}.")
    if not run.steps:
        raise Conflict("CAIPE's own service made this run and kept too little to repeat it. Run the task instead.")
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
        unsettled=False,
        retries=0,
        waits=0,
        waiting_since=None,
    )


def _wait_for_agent(run: Run, outcome: Outcome, patience: Patience, now: datetime) -> Run:
    """Nothing reached the agent, so the attempt is taken back."""
    earlier = run.attempts[:-1]
    since = run.waiting_since or now
    run = run.changed(attempts=earlier, started_at=run.started_at if earlier else run.queued_at, waiting_since=since)
    deadline = since + patience.dispatch_wait
    if now >= deadline:
        error = f"{outcome.reason} Gave up after {patience.dispatch_wait.total_seconds():g} seconds."
        return finish(run, State.FAILED, Reason.AGENT_UNAVAILABLE, error, now)
    return _requeue(run, outcome, min(now + patience.backoff(run, run.waits), deadline), waits=run.waits + 1)


def _requeue(run: Run, outcome: Outcome, at: datetime, **counts: Any) -> Run:
    reason = _REASONS[outcome.ending]
    return run.changed(state=State.QUEUED, reason=reason, error=outcome.reason, not_before=at, lease=None, **counts)


def _close_attempt(run: Run, state: State, error: str | None, transcript: Transcript, now: datetime) -> Run:
    text = transcript.text or (NO_TEXT if state is State.SUCCESS else None)
    preview = text and text[:PREVIEW_CHARACTERS]
    ending = {"state": state, "finished_at": now, "error": error, "response_preview": preview}
    return run.changed(
        attempts=[*run.attempts[:-1], run.attempts[-1].model_copy(update=ending)],
        response_full=text,
        response_preview=preview,
        events=[*transcript.tool_events, final_event(text)]
        if text and state is State.SUCCESS
        else transcript.tool_events,
        resumed_by=None,
        waits=0,
        waiting_since=None,
    )
