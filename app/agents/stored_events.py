"""A run's events in the shapes that CAIPE stores, and the live output that each stands for."""

from dataclasses import dataclass, field
from typing import Any, Literal

from app.agents.text import BoundedText

EVENTS_LEFT_OUT = "Some of this run's events were too many or too large to keep."

PROSE = "streaming_result"  # CAIPE's name for text that is not the final result
NARRATION, WARNING = "Narration", "Warning"  # the descriptions of such text


@dataclass(frozen=True)
class Piece:
    """A part of a call's live output."""

    kind: Literal["text", "tool_start", "tool_end", "warning", "remote_task_id"]
    text: str  # the words, a tool's arguments, its output, or the remote task id
    call_id: str = ""
    name: str = ""
    failed: bool = False
    state: str = ""  # of a model's call that has no result for a cause other than its tool's error, such as "unknown"


def piece_of(event: dict[str, Any]) -> Piece | None:
    """What a stored event shows of the main agent, if anything."""
    artifact = event.get("artifact", {})
    text = "".join(part.get("text", "") for part in artifact.get("parts", []))
    match artifact:
        case {"name": "tool_notification_start", "metadata": {"tool_call_id": call_id, "tool_name": name}}:
            return Piece("tool_start", text, call_id, name)
        case {"name": "tool_notification_end", "metadata": {"tool_call_id": call_id, "tool_name": name} as metadata}:
            return Piece("tool_end", text, call_id, name, bool(metadata.get("error")), metadata.get("state", ""))
        case {"description": description} if description in (NARRATION, WARNING):
            return Piece("text" if description == NARRATION else "warning", text)
    return None


@dataclass(frozen=True)
class RunEvent:
    """An entry of a run's `events`. Its text may still grow."""

    artifact_id: str
    name: str
    description: str
    part: BoundedText | str
    metadata: dict[str, object] = field(default_factory=dict)

    def stored(self) -> dict[str, Any]:
        artifact = {
            "artifactId": self.artifact_id,
            "name": self.name,
            **({"description": self.description} if self.description else {}),
            "parts": [{"kind": "text", "text": text}] if (text := str(self.part)) else [],
            "metadata": {**self.metadata, "source": "dynamic_agents"},
        }
        return {"kind": "artifact-update", "artifact": artifact}


def final_event(text: str) -> dict[str, Any]:
    """The entry that ends a run's events and repeats its response."""
    return RunEvent("final_result", "final_result", "", text).stored()


def omission_event() -> dict[str, Any]:
    return RunEvent("truncated", PROSE, "Events left out", EVENTS_LEFT_OUT).stored()
