"""The client for a model, whatever its host."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from typing import Protocol

from pydantic_ai import exceptions
from pydantic_ai.direct import model_request_stream
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    SystemPromptPart,
    TextPart,
    TextPartDelta,
    UserPromptPart,
)
from pydantic_ai.models import Model

from app.agents.interface import Agent, AgentCall, CallError, Ending, Outcome, Owner, Probe
from app.agents.models.answers import answer_in, why_truncated, why_unfinished
from app.agents.transcript import Transcript


class Host(Protocol):
    def connect(self, call: AgentCall) -> AbstractAsyncContextManager[Model]:
        """The library's model, for one request. It never retries: that is for the dispatcher to decide.

        Raises `CallError` in place of the library's errors, and on leaving if the answer did not come whole.
        """

    async def probe(self, owner: Owner) -> Probe:
        """Checks, at no cost, that the host would take a request."""


def ending_of(error: exceptions.ModelAPIError) -> Ending:
    """A call to a model has no effect but its cost, so a host's own fault is retried."""
    match error:
        case exceptions.ModelQuotaExceededError():
            return Ending.FAILED
        case exceptions.ModelRateLimitError() | exceptions.ModelUnavailableError():
            return Ending.UNAVAILABLE
        case exceptions.ModelServerError() | exceptions.ModelTimeoutError():
            return Ending.NOT_STARTED
    return Ending.FAILED


@dataclass(frozen=True)
class ChatModel(Agent):
    """The host remembers nothing, so a follow-up brings the conversation with it."""

    host: Host
    system_prompt: str | None = None
    context_tokens: int | None = None

    async def run(self, call: AgentCall, transcript: Transcript) -> Outcome:
        messages = await self._messages(call)
        try:
            response = await self.request(call, messages, transcript)
        except CallError as error:
            if error.outcome.ending is Ending.UNAVAILABLE and transcript.text:
                # The attempt has output to keep, so it is used up. It has had no effect, and may be made again.
                return replace(error.outcome, ending=Ending.NOT_STARTED)
            return error.outcome
        if reason := why_truncated(messages, response.usage, self.context_tokens) or why_unfinished(response):
            return Outcome(Ending.FAILED, reason)
        transcript.finish(answer_in(response))
        return Outcome(Ending.DONE)

    async def request(self, call: AgentCall, messages: Sequence[ModelMessage], transcript: Transcript) -> ModelResponse:
        """One call to the model, whose text goes into `transcript` as it comes. Raises `CallError`."""
        begun = False
        async with self.host.connect(call) as model, model_request_stream(model, messages) as stream:
            async for event in stream:
                match event:
                    case (
                        PartStartEvent(part=TextPart(content=text))
                        | PartDeltaEvent(delta=TextPartDelta(content_delta=text))
                    ):
                        text = text if begun else text.lstrip("\n")  # blank lines follow the thinking
                        begun = begun or bool(text)
                        transcript.say(text)
            return stream.get()

    async def cancel(self, call: AgentCall) -> None:
        """A host stops when the connection closes, as it has by now."""

    async def probe(self, agent_id: str, owner: Owner) -> Probe:
        return await self.host.probe(owner)

    async def _messages(self, call: AgentCall) -> list[ModelMessage]:
        messages: list[ModelMessage] = []
        if self.system_prompt:
            messages.append(ModelRequest([SystemPromptPart(self.system_prompt)]))
        for exchange in await call.earlier():
            messages += [ModelRequest([UserPromptPart(exchange.message)]), ModelResponse([TextPart(exchange.answer)])]
        return [*messages, ModelRequest([UserPromptPart(call.message)])]
