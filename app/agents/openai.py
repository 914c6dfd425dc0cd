"""The client for a model behind OpenAI's chat completions API, as Ollama, vLLM, llama.cpp and most hosts offer it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from app.agents.answers import EVENT_STREAM, Answer, error_in
from app.agents.endpoint import Endpoint, Request
from app.agents.interface import AgentCall, Ending, Outcome, Owner, Probe, Setback
from app.agents.sse import ServerEvent
from app.agents.text import shorten
from app.agents.transcript import Transcript

_UNFINISHED = {
    "length": "The model reached its token limit before it had finished.",
    "content_filter": "The endpoint's content filter stopped the answer.",
    "tool_calls": "The model asked for a tool, and it has none here.",
    "abort": "The endpoint aborted the answer.",
    "error": "The endpoint reported an error during the answer.",
}


@dataclass(frozen=True)
class ChatModel:
    """An `Agent`. The endpoint remembers nothing, so a follow-up brings the conversation with it."""

    endpoint: Endpoint
    model: str | None = None  # otherwise the only one that the endpoint serves
    system_prompt: str | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)

    async def run(self, call: AgentCall, transcript: Transcript) -> Outcome:
        try:
            model = self.model or self._only_one(await self._served(call.owner))
        except Setback as setback:
            return setback.outcome

        async def read(answer: Answer) -> Outcome:
            reader = _CompletionReader(transcript, answer)
            if answer.streams:
                return await answer.read_events(reader.read_event)
            return reader.read(await answer.whole()) or self.endpoint.unreadable(answer, "a completion")

        body = {**self.parameters, "model": model, "messages": await self._messages(call), "stream": True}
        request = Request(
            f"{self.endpoint.url}/chat/completions", body, {"Accept": f"{EVENT_STREAM}, application/json"}
        )
        return await self.endpoint.turn(call, request, read, self.endpoint.refusal)

    async def rejoin(self, call: AgentCall, transcript: Transcript) -> Outcome | None:
        return None

    async def cancel(self, call: AgentCall) -> None:
        """The API has no such request. A server stops when the connection closes, as it has by now."""

    async def probe(self, agent_id: str, owner: Owner) -> Probe:
        try:
            served = await self._served(owner)
            model = self.model or self._only_one(served)
        except Setback as setback:
            return setback.probe
        if {model, f"{model}:latest"}.isdisjoint(served):  # some servers take any name, so this proves nothing
            return Probe(None, f"{self.endpoint.title} answers, but does not list the model '{model}'.")
        return Probe(True, f"{self.endpoint.title} serves the model '{shorten(model, 200)}'.")

    async def _messages(self, call: AgentCall) -> list[dict[str, str]]:
        said = [("system", self.system_prompt)] if self.system_prompt else []
        for exchange in await call.earlier():
            said += [("user", exchange.message), ("assistant", exchange.answer)]
        return [{"role": role, "content": text} for role, text in [*said, ("user", call.message)]]

    async def _served(self, owner: Owner) -> list[str]:
        _, reply = await self.endpoint.look_up(owner, Request(f"{self.endpoint.url}/models"), self.endpoint.refusal)
        listed = reply["data"] if isinstance(reply.get("data"), list) else []
        return [str(each["id"]) for each in listed if isinstance(each, dict) and "id" in each]

    def _only_one(self, served: list[str]) -> str:
        if len(served) == 1:
            return served[0]
        choice = shorten(", ".join(served), 300) or "none"
        reason = f"{self.endpoint.title} needs its model named, in AGENTS_FILE or with --model. It lists: {choice}"
        raise Setback(Ending.FAILED, reason)


class _CompletionReader:
    def __init__(self, transcript: Transcript, answer: Answer) -> None:
        self._transcript = transcript
        self._answer = answer
        self._refused = False

    def read_event(self, event: ServerEvent) -> Outcome | None:
        return self._end("stop") if event.data.strip() == "[DONE]" else self.read(event.json())

    def read(self, chunk: Mapping[str, Any]) -> Outcome | None:
        if chunk.get("error"):
            return self._answer.reported(error_in(chunk))
        match chunk.get("choices"):
            case [dict(choice), *_]:
                match choice.get("delta") or choice.get("message"):
                    case {"refusal": str(text)} if text:
                        self._refused = True
                        self._transcript.say(text)
                    case {"content": str(text)}:
                        self._transcript.say(text)
                if reason := choice.get("finish_reason"):
                    return self._end(str(reason))
        return None

    def _end(self, finish_reason: str) -> Outcome:
        if failure := "The model refused." if self._refused else _UNFINISHED.get(finish_reason):
            return Outcome(Ending.FAILED, failure)
        self._transcript.finish()
        return Outcome(Ending.DONE)
