"""What follows from the way a call ended. Pure. A call is not idempotent, so it matters how far it got."""

import zlib
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from app.agents.interface import Ending, Outcome
from app.agents.text import shorten
from app.runs.machine import approvals
from app.runs.machine.lifecycle import finish
from app.runs.models import Reason, Run, State

LARGEST_STEP_RESULT_BYTES = 128 * 2**10
RETRIES = 3
LONGEST_BACKOFF = timedelta(seconds=30)
LONGEST_RETRY_AFTER = timedelta(days=400)  # past any DISPATCH_WAIT_SECONDS, and within what a date can hold

_REASONS = {
    Ending.UNAVAILABLE: Reason.AGENT_UNAVAILABLE,
    Ending.NOT_STARTED: Reason.AGENT_NOT_STARTED,
    Ending.UNKNOWN: Reason.OUTCOME_UNKNOWN,
    Ending.FAILED: Reason.AGENT_ERROR,
    Ending.REVOKED: Reason.ACCESS_REVOKED,
}


@dataclass(frozen=True)
class RetryPolicy:
    first_backoff: timedelta
    dispatch_wait: timedelta
    approval_ttl: timedelta

    def backoff(self, run: Run, tries: int) -> timedelta:
        # Runs that failed together should not all come back together.
        spread = 1 - zlib.crc32(run.run_id.encode()) % 250 / 1000
        return min(self.first_backoff * (1 << min(tries, 10)), max(LONGEST_BACKOFF, self.first_backoff)) * spread


def reached_agent(run: Run, outcome: Outcome) -> bool:
    # Retrying a reply that never arrived as a new attempt would repeat all that the agent did before it asked.
    unsent_answer = outcome.ending is Ending.NOT_STARTED and approvals.answer_due(run)
    return not (outcome.ending is Ending.UNAVAILABLE or unsent_answer)


def conclude(run: Run, outcome: Outcome, policy: RetryPolicy, now: datetime) -> Run:
    """For a run that has the call's output, if there was any."""
    if not reached_agent(run, outcome):
        return _wait_for_agent(run, outcome, policy, now)
    run = run.changed(waits=0, waiting_since=None)
    if outcome.question:
        return approvals.pass_on(run, outcome.question, policy.approval_ttl, now)
    if outcome.ending is Ending.DONE:
        return complete_step(run, run.output.response_full or "", now)

    uncertain = outcome.ending is Ending.UNKNOWN
    repeatable = outcome.ending is Ending.NOT_STARTED or (uncertain and run.current_step.read_only)
    if repeatable and run.scheduling.retries < RETRIES:
        run = run.with_last_attempt(state=State.FAILED, error=outcome.reason, finished_at=now)
        pause = max(policy.backoff(run, run.scheduling.retries), min(_asked_for(outcome), policy.dispatch_wait))
        return _requeue(run, outcome, now + pause, retries=run.scheduling.retries + 1)
    if uncertain and not repeatable:
        advice = "The agent may have acted: check, then resume the run if it should be repeated."
        return finish(run, State.NEEDS_REVIEW, Reason.OUTCOME_UNKNOWN, f"{outcome.reason} {advice}", now)
    return finish(run, State.FAILED, _REASONS[outcome.ending], outcome.reason, now)


def complete_step(run: Run, result: str, now: datetime) -> Run:
    if run.plan.playbook:
        done = run.current_step.model_copy(update={"result": shorten(result, LARGEST_STEP_RESULT_BYTES)})
        run = run.changed(steps=[*run.steps[: run.step], done, *run.steps[run.step + 1 :]])
    if run.step + 1 == len(run.steps):
        return finish(run, State.SUCCESS, None, None, now)
    return run.with_last_attempt(state=State.SUCCESS, finished_at=now).changed(
        state=State.QUEUED,
        reason=None,
        error=None,
        step=run.step + 1,
        not_before=None,
        lease=None,
        retries=0,
        resumed_by=None,
    )


def _wait_for_agent(run: Run, outcome: Outcome, policy: RetryPolicy, now: datetime) -> Run:
    run = _without_attempt(run, outcome, now)
    since = run.scheduling.waiting_since or now
    deadline = since + policy.dispatch_wait
    if now >= deadline:
        error = f"{outcome.reason} Gave up after {policy.dispatch_wait.total_seconds():g} seconds."
        return finish(run, State.FAILED, Reason.AGENT_UNAVAILABLE, error, now)
    asked = _asked_for(outcome)
    at = min(now + max(policy.backoff(run, run.scheduling.waits), asked), deadline)
    give_up_at = deadline if now + asked > deadline else None  # failing now would only send the next run in its place
    return _requeue(run, outcome, at, waits=run.scheduling.waits + 1, waiting_since=since, give_up_at=give_up_at)


def _without_attempt(run: Run, outcome: Outcome, now: datetime) -> Run:
    """The agent did nothing, so the attempt is taken back, unless an approval or some output hangs on it."""
    attempt = len(run.attempts) - 1
    if run.approvals and run.approvals[-1].attempt == attempt:
        return run.with_last_attempt(state=State.QUEUED)
    if run.calls and run.calls[-1].attempt == attempt:
        return run.with_last_attempt(state=State.FAILED, error=outcome.reason, finished_at=now)
    earlier = run.attempts[:-1]
    before = {"execution_context_id": earlier[-1].execution_context_id} if earlier else {"started_at": run.queued_at}
    return run.changed(attempts=earlier, **before)


def _asked_for(outcome: Outcome) -> timedelta:
    return timedelta(seconds=min(outcome.retry_after or 0, LONGEST_RETRY_AFTER.total_seconds()))


def _requeue(run: Run, outcome: Outcome, at: datetime, **counts: Any) -> Run:
    reason = _REASONS[outcome.ending]
    return run.changed(state=State.QUEUED, reason=reason, error=outcome.reason, not_before=at, lease=None, **counts)
