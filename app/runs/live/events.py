"""The events of `GET /runs/{id}/events`, and how a run's document yields them. Pure."""

import json
from dataclasses import dataclass
from typing import Any, Self

from app.agents.stored_events import Piece, piece_of
from app.runs.models import CallRecord, Run
from app.runs.output import last_words

POSITION_PATTERN = r"^([0-9]{1,9}-(live|kept)-[0-9]{1,9})?$"
MISSING = "\n\n[Some live output is missing here. The agent's last words follow in full.]\n\n"


@dataclass(frozen=True)
class Position:
    """How far a reader has got: `pieces` into a call. The live copy is cut into other pieces than the document."""

    call: int = 0
    live: bool = False
    pieces: int = 0

    @classmethod
    def parse(cls, event_id: str) -> Self:
        call, source, pieces = event_id.split("-")
        return cls(int(call), source == "live", int(pieces))

    def __str__(self) -> str:
        return f"{self.call}-{'live' if self.live else 'kept'}-{self.pieces}"


@dataclass(frozen=True)
class Event:
    name: str
    data: dict[str, Any]
    position: Position | None = None

    def __str__(self) -> str:
        # JSON in ASCII is one line to any reader, so no text can forge an event.
        frame = f"event: {self.name}\ndata: {json.dumps(self.data)}\n\n"
        return f"id: {self.position}\n{frame}" if self.position else frame


def state_event(run: Run) -> Event:
    return Event("state", {"state": run.state, "reason": run.reason, "error": run.error, "attempts": len(run.attempts)})


def end_event(run: Run) -> Event:
    return Event("end", state_event(run).data | {"response": run.output.response_full})


def attempt_event(run: Run, index: int) -> Event:
    attempt = run.attempts[index]
    facts = attempt.model_dump(mode="json", include={"step", "number", "state", "error", "started_at", "finished_at"})
    return Event("attempt", {"attempt": index, "step_name": run.steps[attempt.step].name} | facts)


def output_event(piece: Piece, attempt: int, position: Position) -> Event:
    call = {"id": piece.call_id, "name": piece.name}
    details: dict[str, dict[str, Any]] = {
        "text": {"text": piece.text},
        "warning": {"message": piece.text},
        "tool_start": call | {"arguments": piece.text},
        "tool_end": call | {"output": piece.text, "failed": piece.failed},
    }
    return Event(piece.kind, {"attempt": attempt} | details[piece.kind], position)


def finished_calls(run: Run) -> list[CallRecord]:
    if run.from_caipe and run.state.finished:
        return [
            CallRecord(attempt=0, events=len(run.output.events), last_words_length=len(run.output.response_full or ""))
        ]
    return run.calls


def kept_pieces(run: Run, call: int) -> dict[int, Piece]:
    """What the document has of a finished call. Events are counted from the end, since the oldest can be dropped."""
    calls = finished_calls(run)
    end = len(run.output.events) - sum(later.events for later in calls[call + 1 :])
    events = run.output.events[max(0, end - calls[call].events) : max(0, end)]
    pieces = [*map(piece_of, events), Piece("text", last_words(run, calls, call))]
    numbered = enumerate(pieces, calls[call].events - len(events) + 1)
    return {number: piece for number, piece in numbered if piece and (piece.text or piece.kind != "text")}


def in_place_of_missing(run: Run, call: int) -> Piece:
    """For a reader whose live copy of a call has expired or was never completed."""
    return Piece("text", MISSING + last_words(run, run.calls, call))
