"""What follows from the way a call ended. Pure. A call is not idempotent, so it matters how far it got."""

import zlib
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import bson

from app.agents.interface import Ending, Outcome
from app.agents.stored_events import final_event, omission_event
from app.agents.text import shorten
from app.agents.transcript import MAX_EVENTS, MAX_EVENTS_BYTES, NO_TEXT, Transcript
from app.approvals import rules as approvals
from app.runs.lifecycle import cancel, finish
from app.runs.models import CallRecord, Reason, Run, State

PREVIEW_CHARACTERS = 500
LARGEST_STEP_RESULT_BYTES = 128 * 2**10
RETRIES = 3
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
    approval_ttl: timedelta

    def backoff(self, run: Run, tries: int) -> timedelta:
        # Runs that failed together should not all come back together.
        spread = 1 - zlib.crc32(run.run_id.encode()) % 250 / 1000
        return min(self.first_backoff * (1 << min(tries, 10)), max(LONGEST_BACKOFF, self.first_backoff)) * spread


def conclude(run: Run, outcome: Outcome, transcript: Transcript, patience: Patience, now: datetime) -> Run:
    # Retrying a reply that never arrived as a new attempt would repeat all that the agent did before it asked.
    if outcome.ending is Ending.UNAVAILABLE or (outcome.ending is Ending.NOT_STARTED and approvals.reply_due(run)):
        return _wait_for_agent(run, outcome, patience, now)
    run = _with_output(run, transcript, answered=outcome.ending is Ending.DONE)
    if outcome.question:
        return approvals.pass_on(run, outcome.question, patience.approval_ttl, now)
    if outcome.ending is Ending.DONE:
        return complete_step(run, run.response_full or "", now)

    uncertain = outcome.ending is Ending.UNKNOWN
    repeatable = outcome.ending is Ending.NOT_STARTED or (uncertain and run.current_step.read_only)
    if repeatable and run.retries < RETRIES:
        run = run.with_last_attempt(state=State.FAILED, error=outcome.reason, finished_at=now)
        return _requeue(run, outcome, now + patience.backoff(run, run.retries), retries=run.retries + 1)
    if uncertain and not repeatable:
        advice = "The agent may have acted: check, then resume the run if it should be repeated."
        return finish(run, State.NEEDS_REVIEW, Reason.OUTCOME_UNKNOWN, f"{outcome.reason} {advice}", now)
    return finish(run, State.FAILED, _REASONS[outcome.ending], outcome.reason, now)


def interrupt(run: Run, by: str, transcript: Transcript, now: datetime) -> Run:
    """Ends the attempt under way because someone cancelled the run."""
    return cancel(_with_output(run, transcript, answered=False), by, now)


def complete_step(run: Run, result: str, now: datetime) -> Run:
    if run.playbook:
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


def _wait_for_agent(run: Run, outcome: Outcome, patience: Patience, now: datetime) -> Run:
    """Nothing reached the agent, so the attempt is taken back, unless an approval hangs on it."""
    if run.approvals and run.approvals[-1].attempt == len(run.attempts) - 1:
        run = run.with_last_attempt(state=State.QUEUED)
    else:
        earlier = run.attempts[:-1]
        before = (
            {"execution_context_id": earlier[-1].execution_context_id} if earlier else {"started_at": run.queued_at}
        )
        run = run.changed(attempts=earlier, **before)
    since = run.waiting_since or now
    deadline = since + patience.dispatch_wait
    if now >= deadline:
        error = f"{outcome.reason} Gave up after {patience.dispatch_wait.total_seconds():g} seconds."
        return finish(run, State.FAILED, Reason.AGENT_UNAVAILABLE, error, now)
    at = min(now + patience.backoff(run, run.waits), deadline)
    return _requeue(run, outcome, at, waits=run.waits + 1, waiting_since=since)


def _requeue(run: Run, outcome: Outcome, at: datetime, **counts: Any) -> Run:
    reason = _REASONS[outcome.ending]
    return run.changed(state=State.QUEUED, reason=reason, error=outcome.reason, not_before=at, lease=None, **counts)


def _with_output(run: Run, transcript: Transcript, *, answered: bool) -> Run:
    """The response is the latest call's. The events are the whole run's, as far back as there is room for."""
    text = transcript.text or (NO_TEXT if answered else None)
    preview = text and text[:PREVIEW_CHARACTERS]
    final = [final_event(text)] if text and answered and run.step + 1 == len(run.steps) else []
    events, last_words = [*transcript.events, *final], transcript.last_words
    call = CallRecord(
        attempt=len(run.attempts) - 1,
        events=len(events),
        last_words_length=len(last_words),
        last_words=shorten(last_words, PREVIEW_CHARACTERS),
        bookmark=transcript.bookmark,
    )
    return run.with_last_attempt(response_preview=preview).changed(
        calls=[*run.calls, call],
        response_full=text,
        response_preview=preview,
        events=[*_most_recent(run.events), *events],
        waits=0,
        waiting_since=None,
    )


def _most_recent(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    room = MAX_EVENTS_BYTES
    for count, event in enumerate(reversed(events)):
        if count == MAX_EVENTS or (room := room - len(bson.encode(event))) < 0:
            return [omission_event(), *events[len(events) - count :]]
    return events
