"""A run's journal: each of its calls with the whole of its output, in order."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from app.agents.interface import Ending
from app.kit.errors import BadRequest
from app.runs.models import Run, State

# For a call that does not say how it ended, by the state of the attempt that it was the last of.
_ENDINGS = {State.SUCCESS: Ending.DONE, State.FAILED: Ending.FAILED, State.WAITING_APPROVAL: Ending.ASKED}


class JournalEntry(BaseModel, frozen=True):
    id: str
    step: int
    attempt: int
    kind: Literal["agent"]
    state: Ending
    started_at: datetime
    finished_at: datetime | None = None
    result: str | None = None
    cut: bool = False
    events: list[dict[str, Any]] = []
    last_words_length: int = 0

    @property
    def last_words(self) -> str:
        """What the agent said after its last tool call, which is not among the events."""
        return (self.result or "")[-self.last_words_length :] if self.last_words_length else ""


def entry_id(run: Run, index: int) -> str:
    return f"{run.run_id}.{index + 1}"


def index_after(run: Run, cursor: str) -> int:
    ids = [entry_id(run, index) for index in range(len(run.calls) or 1)]  # CAIPE's runs have one call, and list none
    if cursor not in ids:
        raise BadRequest("cursor: must be the id of the last call on the page before.")
    return ids.index(cursor) + 1


def entry_in(run: Run, index: int, result: str | None) -> JournalEntry:
    """A call, with the events that the run itself still has of it."""
    call, later = run.calls[index], run.calls[index + 1 :]
    attempt = run.attempts[call.attempt]
    asked = any(each.attempt == call.attempt for each in later)
    end = max(0, len(run.response.events) - sum(each.event_count for each in later))
    return JournalEntry(
        id=entry_id(run, index),
        step=attempt.step,
        attempt=call.attempt,
        kind="agent",
        state=call.ending or (Ending.ASKED if asked else _ENDINGS.get(attempt.state, Ending.UNKNOWN)),
        started_at=call.started_at or attempt.started_at,
        finished_at=call.finished_at or attempt.finished_at,
        result=result,
        events=run.response.events[max(0, end - call.event_count) : end],
        last_words_length=call.last_words_length,
    )


def latest_entry(run: Run) -> JournalEntry:
    return entry_in(run, len(run.calls) - 1, run.response.response_full)
