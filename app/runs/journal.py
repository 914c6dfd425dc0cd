"""A run's journal: each of its calls with the whole of its output, in order."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from app.agents.interface import Ending
from app.agents.tools.grants import Grant
from app.kit.errors import BadRequest
from app.runs.models import Run, State

# For a call that does not say how it ended, by the state of the attempt that it was the last of.
_ENDINGS = {State.SUCCESS: Ending.DONE, State.FAILED: Ending.FAILED, State.WAITING_APPROVAL: Ending.ASKED}


CallState = Ending | Literal["running", "refused", "rejected"]


class ToolRequest(BaseModel, frozen=True):
    """A call that is wanted of a tool, and has yet to be checked."""

    tool: str
    arguments: str  # JSON text, since MongoDB cannot store every key or number
    model_id: str = ""  # the model's own id for it


class JournalEntry(BaseModel, frozen=True):
    """A call to an agent, or one of the calls to a model and its tools of which that is made."""

    id: str
    step: int
    attempt: int
    kind: Literal["agent", "model", "tool"]
    state: CallState
    started_at: datetime
    finished_at: datetime | None = None
    result: str | None = None
    cut: bool = False

    # Of a call to an agent:
    events: list[dict[str, Any]] = []
    last_words_length: int = 0

    # Of a call to a model or a tool:
    number: int = 0  # its place in its sequence, from 1
    agent_call: int = 0  # the index, in the run's `calls`, of the one that it was part of

    # Of a call to a model:
    briefing: str | None = None  # the first keeps what the model was told of the time
    reply: str | None = None  # as the model's host needs it back. It holds the thinking, so it is never shown.
    requests: list[ToolRequest] = []

    # Of a call to a tool:
    tool: str | None = None
    arguments: str | None = None
    grant: Grant | None = None
    structured: str | None = None  # the result as JSON text, if the server sent that
    resolved_by: str | None = None  # who said what had become of a write whose outcome was unknown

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
