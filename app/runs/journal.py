"""A run's journal: each of its calls with the whole of its output, in order."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel
from pydantic_core import from_json

from app.agents.interface import Ending
from app.agents.tools.grants import Grant
from app.agents.usage import Usage
from app.kit.text import encodable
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
    item: int | None = None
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
    requests: list[ToolRequest] = []  # their calls take the numbers that follow
    repair: str | None = None  # what it was told was wrong with its last answer
    dropped_before: int = 0  # the index of the first message whose result it was sent whole
    usage: Usage | None = None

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

    @property
    def settled(self) -> bool:
        """It has its place in the model's conversation, and is never made again."""
        answered = self.kind == "tool" and self.state in (Ending.FAILED, "refused", "rejected")
        return answered or self.state == Ending.DONE

    @property
    def in_doubt(self) -> bool:
        """It is a write that may have been sent, and has no result."""
        return self.kind == "tool" and self.state in ("running", Ending.UNKNOWN)

    @property
    def numbered_requests(self) -> Iterator[tuple[int, ToolRequest]]:
        return enumerate(self.requests, self.number + 1)


@dataclass(frozen=True)
class Record:
    """The entries that a worker appends at once. Only one record can take each position of a sequence."""

    sequence: str
    position: int
    entries: list[JournalEntry]


def sequence_id(run: Run, step: int) -> str:
    """All of a step's attempts share one sequence, so that each goes on where the last stopped. An item has its own."""
    return f"{run.run_id}.{step + 1}" if run.item is None else run.key


def latest_entries(records: Iterable[Record]) -> dict[int, JournalEntry]:
    """By number. A write has one entry before it is sent and another after, and the later one counts."""
    return {entry.number: entry for record in records for entry in record.entries}


def json_text(value: object) -> str:
    return encodable(json.dumps(value, ensure_ascii=False))


def json_value(text: str) -> Any:
    """The text itself unless it is strict JSON, which has no NaN, no half of a surrogate pair and no endless depth."""
    try:
        return from_json(text, allow_inf_nan=False)
    except ValueError:
        return text


def entry_id(run: Run, index: int) -> str:
    return f"{run.run_id}.{index + 1}"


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
        usage=call.usage,
    )


def latest_entry(run: Run) -> JournalEntry:
    return entry_in(run, len(run.calls) - 1, run.response.response_full)
