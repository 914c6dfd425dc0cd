"""The events of `GET /runs/{id}/events`, and how a run and its journal yield them. Pure."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from app.agents.stored_events import Piece, piece_of
from app.runs.journal import JournalEntry
from app.runs.models import Run, State

POSITION_PATTERN = r"^([0-9]{1,9}-(live|kept)-[0-9]{1,9})?$"
MISSING = "\n\n[Some live output is missing here. The agent's last words follow in full.]\n\n"


@dataclass(frozen=True)
class Position:
    """How far a reader has got: `pieces` into a call. The live copy is cut into other pieces than the journal."""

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
class LiveEvent:
    name: str
    data: dict[str, Any]
    position: Position | None = None

    def __str__(self) -> str:
        # JSON in ASCII is one line to any reader, so no text can forge an event.
        frame = f"event: {self.name}\ndata: {json.dumps(self.data)}\n\n"
        return f"id: {self.position}\n{frame}" if self.position else frame


def state_event(run: Run) -> LiveEvent:
    return LiveEvent(
        "state", {"state": run.state, "reason": run.reason, "error": run.error, "attempts": len(run.attempts)}
    )


def end_event(run: Run) -> LiveEvent:
    return LiveEvent("end", state_event(run).data | {"response": run.response.response_full})


def attempt_event(run: Run, index: int) -> LiveEvent:
    attempt = run.attempts[index]
    facts = attempt.model_dump(mode="json", include={"step", "number", "state", "error", "started_at", "finished_at"})
    return LiveEvent("attempt", {"attempt": index, "step_name": run.steps[attempt.step].name} | facts)


def items_event(run: Run, states: Mapping[State, int]) -> LiveEvent:
    return LiveEvent("items", {"step": run.step, "states": states})


def output_event(piece: Piece, attempt: int, position: Position) -> LiveEvent:
    call = {"id": piece.call_id, "name": piece.name}
    details: dict[str, dict[str, Any]] = {
        "text": {"text": piece.text},
        "warning": {"message": piece.text},
        "tool_start": call | {"arguments": piece.text},
        "tool_end": call
        | {"output": piece.text, "failed": piece.failed}
        | ({"state": piece.state} if piece.state else {}),
    }
    return LiveEvent(piece.kind, {"attempt": attempt} | details[piece.kind], position)


def kept_pieces(entry: JournalEntry) -> dict[int, Piece]:
    """What the journal has of a call, by number."""
    pieces = enumerate([*map(piece_of, entry.events), Piece("text", entry.last_words)], 1)
    return {number: piece for number, piece in pieces if piece and (piece.text or piece.kind != "text")}


def in_place_of_missing(entry: JournalEntry) -> Piece:
    """For a reader whose live copy of a call has expired or was never completed."""
    return Piece("text", MISSING + entry.last_words)
