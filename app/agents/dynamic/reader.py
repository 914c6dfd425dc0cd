"""What the replies of Dynamic Agents mean."""

import json
import re
from collections.abc import Mapping
from typing import Any

from app.agents.bodies import json_object
from app.agents.dynamic.questions import read_question
from app.agents.interface import NO_ANSWER, AgentCall, Ending, Outcome
from app.agents.refusals import error_in, is_permanent, outcome_of_refusal
from app.agents.response import AgentResponse
from app.agents.sse import ServerEvent
from app.agents.text import as_sentences, shorten, without_thinking
from app.agents.transcript import MAX_NAME_BYTES, Transcript

MOST_OPEN_TOOLS = 50

_RATE_LIMITED = re.compile(r"\b(429|529)\b|rate.?limit|too many requests|overloaded", re.IGNORECASE)
# LangChain ends normally when it reaches its limit on model calls, with these words for an answer.
_OUT_OF_CALLS = re.compile(r"Model call limits exceeded: (run|thread) limit \(\d+/\d+\)\s*\Z")

_REVOCATIONS = {
    "agent#use": "The owner may no longer use this agent, or it was deleted.",
    "agent#schedule": "The owner may no longer schedule this agent.",
    "organization#automate": "The owner is no longer in a team that may run autonomous tasks.",
}
_ADVICE = {
    **dict.fromkeys(range(300, 400), "Redirects are not followed: check DYNAMIC_AGENTS_URL."),
    401: "It does not accept the owner's identity: check the DYNAMIC_AGENTS_OAUTH2_* settings.",
    404: "Either there is no such agent, or DYNAMIC_AGENTS_URL is wrong.",
    413: "The message is too large for it.",
}


def classify_refusal(agent_id: str, response: AgentResponse) -> Outcome:
    """The body is quoted only to say why waiting will not help."""
    status, body = response.http.status_code, response.body
    reason = f"Dynamic Agents answered HTTP {status} for agent '{shorten(agent_id, MAX_NAME_BYTES)}'."
    detail = body.get("detail")
    if status == 403 and isinstance(detail, dict) and (why := _REVOCATIONS.get(_string(detail, "code"))):
        return Outcome(Ending.REVOKED, f"{reason} {why} Ask an administrator for access, then enable the task again.")
    advice = response.quote(error_in(body)) if is_permanent(body) else _ADVICE.get(status, "")
    return outcome_of_refusal(response.http, body, as_sentences(reason, advice))


class EventReader:
    """Writes the events of one stream into a transcript, until one of them ends the call."""

    def __init__(self, call: AgentCall, transcript: Transcript, response: AgentResponse) -> None:
        self._transcript = transcript
        self._response = response
        self._resumed = call.answer is not None
        self._started = self._used_tools = False
        self._words_missing = False  # some text since the last tool call could not be read
        # The names of the tool calls that have not ended, by id. `remote_task_id` carries them past a question.
        self._open_tools: dict[str, str] = json_object(call.remote_task_id or "").get("open_tools", {})
        self._started_earlier = set(self._open_tools)
        for call_id, name in self._open_tools.items():
            transcript.recall_tool(call_id, name)

    def read(self, event: ServerEvent) -> Outcome | None:
        if event.cut:
            self._transcript.note_omission()
        data = event.json()
        # The name alone says how a call ended, so a final event counts even if its data is malformed.
        match event.name:
            case "done":
                return self._done()
            case "error":
                return self._failed(_string(data, "error"))
            case "input_required":
                self._transcript.set_remote_task_id(json.dumps({"open_tools": self._open_tools}))
                return read_question({} if event.cut else data)
            case "warning":
                self._transcript.warn(self._response.quote(_string(data, "message")))
            case _:
                self._started = True
                self._used_tools |= event.name in ("tool_start", "tool_end")
                self._record(event.name, data)
        return None

    def _done(self) -> Outcome:
        if self._words_missing:
            return Outcome(Ending.FAILED, "The agent finished, but a part of its answer could not be read.")
        if _OUT_OF_CALLS.search(last_words := self._transcript.last_words):
            return Outcome(Ending.FAILED, "The agent reached its limit on model calls before it had finished.")
        answer, only_used_tools = without_thinking(last_words), self._used_tools and not last_words.strip()
        if not (answer.strip() or only_used_tools):
            return NO_ANSWER
        self._transcript.finish(answer)
        return Outcome(Ending.DONE)

    def _failed(self, error: str) -> Outcome:
        if not self._started and "at capacity" in error:
            return Outcome(Ending.UNAVAILABLE, "Dynamic Agents is at capacity.")
        # A resumed agent has consumed the person's answer before it calls its model, so that call cannot be repeated.
        untouched = not self._started and not self._resumed
        busy = untouched and _RATE_LIMITED.search(error) and not is_permanent({"error": error})
        return self._response.reported(error, Ending.UNAVAILABLE if busy else Ending.FAILED)

    def _record(self, name: str, data: Mapping[str, Any]) -> None:
        call_id = shorten(_string(data, "tool_call_id"), MAX_NAME_BYTES) if name != "content" else ""
        match name, data:
            case "content", {"text": str(text), "namespace": [_, *_] as namespace}:
                self._transcript.sub_agent_says("/".join(part for part in namespace if isinstance(part, str)), text)
            case "content", {"text": str(text)}:
                self._transcript.say(text)
            case "content", _:
                self._words_missing = True
            case "tool_start", _ if call_id in self._started_earlier:  # an approved call is sent again
                self._started_earlier.remove(call_id)
            case "tool_start", _ if data:
                self._start_tool(call_id, shorten(_string(data, "tool_name"), MAX_NAME_BYTES), data.get("args") or {})
            case "tool_end", _ if data:
                self._open_tools.pop(call_id, None)
                self._started_earlier.discard(call_id)
                error = _string(data, "error")
                self._transcript.end_tool(call_id, error or _string(data, "result"), failed=bool(error))

    def _start_tool(self, call_id: str, name: str, arguments: object) -> None:
        self._transcript.start_tool(call_id, name, arguments)
        self._words_missing = False
        if call_id:
            self._open_tools[call_id] = name
        if len(self._open_tools) > MOST_OPEN_TOOLS:  # some never get their end
            del self._open_tools[next(iter(self._open_tools))]


def _string(data: Mapping[str, Any], key: str) -> str:
    value = data.get(key)
    return value if isinstance(value, str) else ""
