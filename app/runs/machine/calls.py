"""Beginning a call to an agent, and keeping what came of it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import bson

from app.agents.interface import Ending
from app.agents.questions import LARGEST_QUESTION_BYTES
from app.agents.stored_events import final_event, omission_event
from app.agents.text import shorten
from app.agents.transcript import MAX_EVENTS, MAX_EVENTS_BYTES, NO_TEXT, Transcript
from app.agents.usage import Usage
from app.runs.drafts import follow_up_context, follow_up_step
from app.runs.journal import JournalEntry
from app.runs.machine._change import change, change_attempt
from app.runs.machine.lifecycle import open_attempt
from app.runs.machine.steps import at_step
from app.runs.models import PREVIEW_CHARACTERS, Call, Lease, Run, State, UnknownWrite


@dataclass(frozen=True)
class Recording:
    """What a worker saw of a call."""

    transcript: Transcript
    live_pieces: int = 0
    started_at: datetime | None = None  # None if it was recovered from a lost worker's live copy
    usage: Usage | None = None
    stalled_seconds: float = 0  # for which MongoDB was away, and which are not charged to the attempt
    in_journal: bool = False  # the journal gained an entry, if only for a call that was turned away
    progressed: bool = False  # it gained a model's reply or a tool's result
    unknown_write: JournalEntry | None = None


def join(follow_up: Run, parent: Run) -> Run:
    """A parent that had not finished when the follow-up arrived may have moved to a fresh context since."""
    context_id = follow_up_context(parent)
    if not parent.attempts or context_id == follow_up.conversation.execution_context_id:
        return follow_up
    return change(follow_up, execution_context_id=context_id, steps=[follow_up_step(parent)])


def begin(run: Run, lease: Lease, owner: str, chat_thread: str | None, now: datetime) -> Run:
    """In a new attempt, unless one is waiting to go on after an approval."""
    if not run.has_open_attempt:
        run = open_attempt(at_step(run, run.step), now)
    return change(
        change_attempt(run, state=State.RUNNING),
        state=State.RUNNING,
        reason=None,
        error=None,
        owner_id=owner,
        conversation_id=chat_thread,
        lease=lease,
        not_before=None,
        worker_lost=False,
    )


def take_over(run: Run, lease: Lease) -> Run:
    return change(run, lease=lease)


def record(run: Run, recording: Recording, ending: Ending, now: datetime) -> Run:
    """The call's response replaces the last one's, which saving the run moves to the journal."""
    transcript, done = recording.transcript, ending is Ending.DONE
    response = transcript.text or (NO_TEXT if done else None)
    preview = response and response[:PREVIEW_CHARACTERS]
    events = transcript.events + ([final_event(response)] if response and done and _at_last_step(run) else [])
    call = Call(
        attempt=len(run.attempts) - 1,
        ending=ending,
        started_at=recording.started_at,
        finished_at=now,
        remote_task_id=transcript.remote_task_id or (run.latest_call.remote_task_id if run.latest_call else None),
        event_count=len(events),
        last_words_length=len(transcript.last_words),
        live_pieces=recording.live_pieces,
        usage=recording.usage,
    )
    took = (now - (recording.started_at or now)).total_seconds() - recording.stalled_seconds
    seconds = run.attempts[-1].running_seconds + max(took, 0)
    return change(
        change_attempt(run, response_preview=preview, running_seconds=seconds),
        calls=[*run.calls, call],
        usage=recording.usage + run.usage if recording.usage else run.usage,
        response_full=response,
        response_preview=preview,
        events=[*_most_recent(run.response.events), *events],
        unknown_write=recording.unknown_write and _for_review(recording.unknown_write),
    )


def _for_review(write: JournalEntry) -> UnknownWrite:
    arguments = shorten(write.arguments or "", LARGEST_QUESTION_BYTES)
    return UnknownWrite(
        call_id=write.id, attempt=write.attempt, tool=write.tool or "", arguments=arguments, error=write.result or ""
    )


def _at_last_step(run: Run) -> bool:
    return run.step + 1 == len(run.steps)


def _most_recent(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    room = MAX_EVENTS_BYTES
    for count, event in enumerate(reversed(events)):
        if count == MAX_EVENTS or (room := room - len(bson.encode(event))) < 0:
            return [omission_event(), *events[len(events) - count :]]
    return events
