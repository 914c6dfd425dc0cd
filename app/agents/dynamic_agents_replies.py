"""What the replies of Dynamic Agents mean. A call is never called safe to repeat without proof."""

from collections.abc import Mapping
from typing import Any

from pydantic_core import from_json

from app.agents.dynamic_agents_questions import outcome_of_question
from app.agents.http import json_object
from app.agents.interface import Ending, Outcome
from app.agents.sse import ServerEvent
from app.agents.text import shorten
from app.agents.transcript import MAX_NAME_BYTES, Transcript

MAX_QUOTE_BYTES = 1000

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


def outcome_of_refusal(status: int, body: Mapping[str, Any], agent_id: str) -> Outcome:
    """The meaning of a status that is not a success. The body is consulted, but never quoted."""
    reason = f"Dynamic Agents answered HTTP {status} for agent '{shorten(agent_id, MAX_NAME_BYTES)}'."
    detail = body.get("detail")
    if status == 403 and isinstance(detail, dict) and (why := _REVOCATIONS.get(_string(detail, "code"))):
        return Outcome(Ending.REVOKED, f"{reason} {why} Ask an administrator for access, then enable the task again.")
    if status == 503:
        return Outcome(Ending.UNAVAILABLE, reason)
    if status in (408, 429):
        return Outcome(Ending.NOT_STARTED, reason)
    if status >= 502:
        return Outcome(Ending.UNKNOWN, f"{reason} That comes from a gateway, which may have passed the request on.")
    if status < 400:
        return Outcome(Ending.FAILED, f"{reason} Redirects are not followed: check DYNAMIC_AGENTS_URL.")
    return Outcome(Ending.FAILED, f"{reason} {_ADVICE.get(status, '')}".rstrip())


class TurnReader:
    """Writes the events of one stream into a transcript, until one of them ends the turn."""

    def __init__(self, transcript: Transcript, token: str | None) -> None:
        self._transcript = transcript
        self._token = token
        self._started = False

    def read(self, event: ServerEvent) -> Outcome | None:
        first, self._started = not self._started, True
        if event.cut:
            self._transcript.note_omission()
        data = _beginning_of(event.data) if event.cut else json_object(event.data)
        # The name alone says how a turn ended, so a final event counts even if its data is malformed.
        match event.name:
            case "done":
                self._transcript.finish()
                return Outcome(Ending.DONE)
            case "error" if first and "at capacity" in _string(data, "error"):
                return Outcome(Ending.UNAVAILABLE, "Dynamic Agents is at capacity.")
            case "error":
                error = self._quote(_string(data, "error")) or "it gave no reason."
                return Outcome(Ending.FAILED, f"The agent reported an error: {error}")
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

    def _quote(self, text: str) -> str:
        return shorten(text.replace(self._token, "[token]") if self._token else text, MAX_QUOTE_BYTES)


def _string(data: Mapping[str, Any], key: str) -> str:
    value = data.get(key)
    return value if isinstance(value, str) else ""


def _beginning_of(cut_json: str) -> dict[str, Any]:
    try:
        value = from_json(cut_json, allow_partial="trailing-strings")
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
