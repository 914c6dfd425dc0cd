"""Opening the runs that CAIPE's own service and the first release stored. They are upgraded as they are read.

The first release may still be changing them during a rolling update, so nothing is rewritten in place.
"""

from app.agents.interface import Ending
from app.agents.text import CUT_MARK
from app.agents.transcript import NO_TEXT
from app.kit.storage.mongo import Document
from app.runs.journal import JournalEntry, entry_id, entry_in
from app.runs.models import Run, State

_STATES = {"pending": State.QUEUED} | {status: State(status) for status in ("running", "success", "failed", "skipped")}


def state_of_status(document: Document) -> State:
    return _STATES.get(str(document.get("status")), State.FAILED)


def upgraded(document: Document) -> Document:
    """CAIPE's have no state and were never queued. The first release took a placeholder for a step's result."""
    fields = {"state": state_of_status(document), "queued_at": document.get("started_at")} | document
    if isinstance(steps := fields.get("steps"), list):
        fields["steps"] = [
            step | {"result": ""} if isinstance(step, dict) and step.get("result") == NO_TEXT else step
            for step in steps
        ]
    return fields


def unjournaled_entry(run: Run, index: int) -> JournalEntry:
    """A call whose response the first release replaced. It kept a step's result, and otherwise only a beginning."""
    call = run.calls[index]
    attempt, last_of_attempt = run.attempts[call.attempt], run.calls[index + 1].attempt != call.attempt
    result = run.steps[attempt.step].result if last_of_attempt and attempt.state is State.SUCCESS else None
    result = result or call.last_words or (attempt.response_preview if last_of_attempt else None) or ""
    cut = result.endswith(CUT_MARK) or len(result) < call.last_words_length
    length = len(result) if cut else call.last_words_length
    return entry_in(run, index, result or None).model_copy(update={"cut": cut, "last_words_length": length})


def caipe_entry(run: Run) -> JournalEntry:
    """CAIPE made one call for a run."""
    return JournalEntry(
        id=entry_id(run, 0),
        step=0,
        attempt=0,
        kind="agent",
        state={State.SUCCESS: Ending.DONE, State.FAILED: Ending.FAILED}.get(run.state, Ending.UNKNOWN),
        started_at=run.started_at,
        finished_at=run.finished_at,
        result=run.response.response_full,
        events=run.response.events,
        last_words_length=len(run.response.response_full or ""),
    )
