"""What the replies of Dynamic Agents mean."""

from collections.abc import Mapping
from typing import Any

from app.agents.answers import Answer, outcome_of_status
from app.agents.dynamic.questions import outcome_of_question
from app.agents.interface import Ending, Outcome
from app.agents.sse import ServerEvent
from app.agents.text import shorten
from app.agents.transcript import MAX_NAME_BYTES, Transcript

_REVOCATIONS = {
    "agent#use": "The owner may no longer use this agent, or it was deleted.",
    "agent#schedule": "The owner may no longer schedule this agent.",
    "organization#automate": "The owner is no longer in a team that may run autonomous tasks.",
}
_ADVICE = {
    401: "It does not accept the owner's identity: check the DYNAMIC_AGENTS_OAUTH2_* settings.",
    404: "Either there is no such agent, or DYNAMIC_AGENTS_URL is wrong.",
    413: "The message is too large for it.",
}


def outcome_of_refusal(agent_id: str, answer: Answer, body: Mapping[str, Any]) -> Outcome:
    """The meaning of a status that is not a success. The body is consulted, but never quoted."""
    status = answer.response.status_code
    reason = f"Dynamic Agents answered HTTP {status} for agent '{shorten(agent_id, MAX_NAME_BYTES)}'."
    detail = body.get("detail")
    if status == 403 and isinstance(detail, dict) and (why := _REVOCATIONS.get(_string(detail, "code"))):
        return Outcome(Ending.REVOKED, f"{reason} {why} Ask an administrator for access, then enable the task again.")
    return outcome_of_status(status, reason, _ADVICE.get(status, ""), "DYNAMIC_AGENTS_URL")


class TurnReader:
    """Writes the events of one stream into a transcript, until one of them ends the turn."""

    def __init__(self, transcript: Transcript, answer: Answer) -> None:
        self._transcript = transcript
        self._answer = answer
        self._started = False

    def read(self, event: ServerEvent) -> Outcome | None:
        first, self._started = not self._started, True
        if event.cut:
            self._transcript.note_omission()
        data = event.json()
        # The name alone says how a turn ended, so a final event counts even if its data is malformed.
        match event.name:
            case "done":
                self._transcript.finish()
                return Outcome(Ending.DONE)
            case "error" if first and "at capacity" in _string(data, "error"):
                return Outcome(Ending.UNAVAILABLE, "Dynamic Agents is at capacity.")
            case "error":
                return self._answer.reported(_string(data, "error"))
            case "input_required":
                return outcome_of_question({} if event.cut else data)
        if data:
            self._record(event.name, data)
        return None

    def _record(self, name: str, data: Mapping[str, Any]) -> None:
        call_id = _string(data, "tool_call_id")
        match name, data:
            case "content", {"text": str(text), "namespace": [_, *_] as namespace}:
                self._transcript.sub_agent_says("/".join(part for part in namespace if isinstance(part, str)), text)
            case "content", {"text": str(text)}:
                self._transcript.say(text)
            case "tool_start", _:
                self._transcript.start_tool(call_id, _string(data, "tool_name"), data.get("args") or {})
            case "tool_end", _:
                error = _string(data, "error")
                self._transcript.end_tool(call_id, error or _string(data, "result"), failed=bool(error))
            case "warning", _:
                self._transcript.warnings += 1


def _string(data: Mapping[str, Any], key: str) -> str:
    value = data.get(key)
    return value if isinstance(value, str) else ""
