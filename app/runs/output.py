"""What a run's record keeps of its calls to the agent. Pure."""

from typing import Any

import bson

from app.agents.stored_events import final_event, omission_event
from app.agents.text import shorten
from app.agents.transcript import MAX_EVENTS, MAX_EVENTS_BYTES, NO_TEXT, Transcript
from app.runs.models import CallRecord, EarlierResponse, Run, State

PREVIEW_CHARACTERS = 500
EARLIER_RESPONSES_BYTES = 3 * 2**20  # in all, since MongoDB's documents end at 16 MiB


def with_output(run: Run, transcript: Transcript, live_pieces: int, *, answered: bool) -> Run:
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
        remote_task_id=transcript.remote_task_id or _bookmark_so_far(run),
        live_pieces=live_pieces,
    )
    return run.with_last_attempt(response_preview=preview).changed(
        calls=[*run.calls, call],
        response_full=text,
        response_preview=preview,
        earlier_responses=_with_latest_response(run),
        events=[*_most_recent(run.output.events), *events],
    )


def last_words(run: Run, calls: list[CallRecord], index: int) -> str:
    """What the agent said in a finished call after its last tool call."""
    call = calls[index]
    if not call.last_words_length:
        return ""
    if index + 1 == len(calls):
        return (run.output.response_full or "")[-call.last_words_length :]
    if earlier := next((each for each in run.earlier_responses if each.call == index), None):
        return earlier.text if earlier.cut else earlier.text[-call.last_words_length :]
    return _result_of(run, index) or call.last_words


def _bookmark_so_far(run: Run) -> str | None:
    return run.calls[-1].remote_task_id if run.calls and run.calls[-1].attempt == len(run.attempts) - 1 else None


def _result_of(run: Run, index: int) -> str | None:
    """The step's result, if this call gave it."""
    attempt = run.calls[index].attempt
    if run.attempts[attempt].state is not State.SUCCESS or any(
        each.attempt == attempt for each in run.calls[index + 1 :]
    ):
        return None
    return run.steps[run.attempts[attempt].step].result


def _with_latest_response(run: Run) -> list[EarlierResponse]:
    """It is about to be replaced. A step's result that holds it whole makes another copy needless."""
    index = len(run.calls) - 1
    if not (run.calls and run.output.response_full) or run.output.response_full == _result_of(run, index):
        return run.earlier_responses
    latest = EarlierResponse(attempt=run.calls[index].attempt, call=index, text=run.output.response_full)
    kept, room = [], EARLIER_RESPONSES_BYTES
    for response in [latest, *reversed(run.earlier_responses)]:
        if (room := room - len(response.text.encode())) < 0 and not response.cut:
            text = shorten(response.text, PREVIEW_CHARACTERS)
            response = response.model_copy(update={"text": text, "cut": text != response.text})
        kept.append(response)
    return kept[::-1]


def _most_recent(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    room = MAX_EVENTS_BYTES
    for count, event in enumerate(reversed(events)):
        if count == MAX_EVENTS or (room := room - len(bson.encode(event))) < 0:
            return [omission_event(), *events[len(events) - count :]]
    return events
