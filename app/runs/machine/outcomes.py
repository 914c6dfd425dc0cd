"""What follows from the way a call ended. A call is not idempotent, so it matters how far it got."""

import zlib
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from app.agents.interface import Ending, Outcome
from app.agents.text import as_sentences
from app.runs.machine import approvals, calls, steps
from app.runs.machine._change import change, change_attempt
from app.runs.machine.calls import Recording
from app.runs.machine.commands import MOST_ATTEMPTS, end_as_cancelled
from app.runs.machine.lifecycle import finish
from app.runs.models import Reason, Run, State
from app.runs.steps import ToolStep

RETRIES = 3
MOST_LOSSES = 5
LONGEST_BACKOFF = timedelta(seconds=30)
LONGEST_RETRY_AFTER = timedelta(days=400)  # past any DISPATCH_WAIT_SECONDS, and within what a date can hold

_REASONS = {
    Ending.UNAVAILABLE: Reason.AGENT_UNAVAILABLE,
    Ending.NOT_STARTED: Reason.AGENT_NOT_STARTED,
    Ending.UNKNOWN: Reason.OUTCOME_UNKNOWN,
    Ending.FAILED: Reason.AGENT_ERROR,
    Ending.REVOKED: Reason.ACCESS_REVOKED,
    Ending.OVER_BUDGET: Reason.OVER_BUDGET,
}


@dataclass(frozen=True)
class RetryPolicy:
    first_backoff: timedelta
    dispatch_wait: timedelta
    approval_ttl: timedelta

    def backoff(self, run: Run, tries: int) -> timedelta:
        # Runs that failed together should not all come back together.
        spread = 1 - zlib.crc32(run.key.encode()) % 250 / 1000
        return min(self.first_backoff * (1 << min(tries, 10)), max(LONGEST_BACKOFF, self.first_backoff)) * spread


def conclude(run: Run, outcome: Outcome, recording: Recording, policy: RetryPolicy, now: datetime) -> Run:
    """Ends the call under way."""
    # Retrying an answer that never arrived as a new attempt would repeat all that the agent did before it asked.
    unsent_answer = outcome.ending is Ending.NOT_STARTED and approvals.answer_due(run)
    unsent = outcome.ending is Ending.UNAVAILABLE or unsent_answer
    # Followers have seen the live pieces, and need the call to end. Tokens are paid for, however it ended. And the
    # next call reads the journal only if the run says that there was one before it.
    if recording.live_pieces or recording.usage or recording.in_journal or not unsent:
        run = calls.record(run, recording, outcome.ending, now)
    run = change(_after_progress(run, recording), worker_lost=False, losses=0)
    if recording.unknown_write:
        return _review_write(run, now)
    if unsent:
        return _wait_for_agent(run, outcome, policy, now)
    run = change(run, waits=0, waiting_since=None)
    if outcome.question:
        return approvals.pass_on(run, outcome.question, policy.approval_ttl, now)
    if outcome.checked and outcome.ending is Ending.FAILED:
        return finish(run, State.FAILED, Reason.INVALID_OUTPUT, outcome.reason, now)
    if outcome.ending is Ending.DONE:
        return steps.complete(run, recording.transcript.text, now, outcome.output)
    # Unlike a model, a tool step cannot go on without its call.
    if isinstance(run.current_step, ToolStep) and (asked := run.latest_approval) and asked.status == "rejected":
        return finish(run, State.FAILED, Reason.APPROVAL_REJECTED, f"Rejected by {asked.decided_by}.", now)
    return _retry_or_fail(run, outcome, policy, now)


def interrupt(run: Run, cancelled_by: str | None, why: str, policy: RetryPolicy, now: datetime) -> Run:
    """Ends a call, already recorded, that its worker could not see through: it was cancelled, or had to stop."""
    if cancelled_by:
        return end_as_cancelled(run, cancelled_by, now)
    run = change(run, worker_lost=True, waits=0, waiting_since=None)
    return _retry_or_fail(run, Outcome(Ending.UNKNOWN, why), policy, now)


def put_back(
    run: Run, recording: Recording, cancelled_by: str | None, now: datetime, *, worker_lost: bool = False
) -> Run:
    """`interrupt`, for a call to a model. Its attempt stays open, and goes on from the journal on any worker."""
    run = _after_progress(run, recording)
    if cancelled_by:
        run = end_as_cancelled(run, cancelled_by, now)
        return change(run, error=f"{run.error} {_in_doubt(run)}") if run.unknown_write else run
    if run.unknown_write:
        return _review_write(change(run, worker_lost=True), now)
    if (losses := run.scheduling.losses + worker_lost) >= MOST_LOSSES:
        error = f"{losses} workers in a row were lost at the same point of this run, which may be what stops them."
        return finish(run, State.FAILED, Reason.CANNOT_RUN, error, now)
    run = change_attempt(run, state=State.QUEUED)
    return change(run, state=State.QUEUED, not_before=now, lease=None, losses=losses)


def _after_progress(run: Run, recording: Recording) -> Run:
    """A model's failures count only while they come in a row, within `max_tool_calls`. A tool step has one call."""
    if not recording.progressed or isinstance(run.current_step, ToolStep):
        return run
    return change(run, retries=0, waits=0, waiting_since=None, losses=0)


def _review_write(run: Run, now: datetime) -> Run:
    assert run.unknown_write
    advice = "Check, then resume the run and say whether it did."
    error = as_sentences(run.unknown_write.error, _in_doubt(run), advice)
    return finish(run, State.NEEDS_REVIEW, Reason.OUTCOME_UNKNOWN, error, now)


def _in_doubt(run: Run) -> str:
    assert run.unknown_write
    return f"The call to {run.unknown_write.tool} may have taken effect."


def _retry_or_fail(run: Run, outcome: Outcome, policy: RetryPolicy, now: datetime) -> Run:
    if run.journaled and outcome.ending is Ending.UNKNOWN:  # it ran out of time, and the journal has all that it did
        outcome = replace(outcome, ending=Ending.FAILED)
    uncertain, retries = outcome.ending is Ending.UNKNOWN, run.scheduling.retries
    repeatable = outcome.ending is Ending.NOT_STARTED or (uncertain and run.agent_step.read_only)
    # A model that breaks off is as safe to call again as one that never started, but it did start.
    began = run.response.response_full or (run.journaled and run.response.events)
    broke_off = outcome.ending is Ending.NOT_STARTED and began
    reason = Reason.AGENT_ERROR if broke_off else _REASONS[outcome.ending]
    if repeatable and retries < RETRIES and run.attempt_number < MOST_ATTEMPTS:
        run = change_attempt(run, state=State.FAILED, error=outcome.reason, finished_at=now)
        pause = max(policy.backoff(run, retries), min(_asked_for(outcome), policy.dispatch_wait))
        return _requeue(run, reason, outcome.reason, now + pause, retries=retries + 1)
    if uncertain and not repeatable:
        advice = "The agent may have acted: check, then resume the run if it should be repeated."
        return finish(run, State.NEEDS_REVIEW, reason, f"{outcome.reason} {advice}", now)
    return finish(run, State.FAILED, reason, outcome.reason, now)


def _wait_for_agent(run: Run, outcome: Outcome, policy: RetryPolicy, now: datetime) -> Run:
    run = _without_attempt(run, outcome, now)
    since, waits = run.scheduling.waiting_since or now, run.scheduling.waits
    deadline = since + policy.dispatch_wait
    if now >= deadline:
        error = f"{outcome.reason} Gave up after {policy.dispatch_wait.total_seconds():g} seconds."
        return finish(run, State.FAILED, Reason.AGENT_UNAVAILABLE, error, now)
    asked = _asked_for(outcome)
    at = min(now + max(policy.backoff(run, waits), asked), deadline)
    give_up_at = deadline if now + asked > deadline else None  # failing now would only send the next run in its place
    reason = _REASONS[outcome.ending]
    return _requeue(run, reason, outcome.reason, at, waits=waits + 1, waiting_since=since, give_up_at=give_up_at)


def _without_attempt(run: Run, outcome: Outcome, now: datetime) -> Run:
    """The agent did nothing, so the attempt is taken back, unless an approval or some output hangs on it."""
    if run.latest_approval or (run.journaled and run.latest_call):
        return change_attempt(run, state=State.QUEUED)
    if run.latest_call:
        return change_attempt(run, state=State.FAILED, error=outcome.reason, finished_at=now)
    if earlier := run.attempts[:-1]:
        return change(run, attempts=earlier, execution_context_id=earlier[-1].execution_context_id)
    return change(run, attempts=[], started_at=run.queued_at)


def _asked_for(outcome: Outcome) -> timedelta:
    return timedelta(seconds=min(outcome.retry_after or 0, LONGEST_RETRY_AFTER.total_seconds()))


def _requeue(run: Run, reason: Reason, error: str, at: datetime, **counts: Any) -> Run:
    return change(run, state=State.QUEUED, reason=reason, error=error, not_before=at, lease=None, **counts)
