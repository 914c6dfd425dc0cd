"""The client for a model, whatever its host."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from typing import Any, Protocol

from pydantic_ai import exceptions
from pydantic_ai.direct import model_request_stream
from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
)
from pydantic_ai.models import Model as LibraryModel
from pydantic_ai.models import ModelRequestParameters

from app.agents.interface import Agent, AgentCall, CallError, Ending, Outcome, Owner, Probe
from app.agents.models.answers import answer_in, why_truncated, why_unfinished
from app.agents.models.conversation import (
    AssistantMessage,
    Message,
    Model,
    ModelError,
    PromptTooLong,
    Reply,
    TokenCounts,
    ToolDefinition,
    UserMessage,
)
from app.agents.models.messages import history_of, parameters_of, stored_form, tool_calls_in
from app.agents.transcript import Transcript


class Host(Protocol):
    def connect(self, call: AgentCall) -> AbstractAsyncContextManager[LibraryModel]:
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
class ChatModel(Agent, Model):
    """The host remembers nothing, so a follow-up brings the conversation with it."""

    host: Host
    system_prompt: str | None = None
    context_tokens: int | None = None

    async def run(self, call: AgentCall, transcript: Transcript) -> Outcome:
        messages: list[Message] = []
        for exchange in await call.earlier():
            messages += [UserMessage(exchange.message), AssistantMessage(exchange.answer)]
        try:
            reply = await self.request(call, [*messages, UserMessage(call.message)], transcript)
        except CallError as error:
            if error.outcome.ending is Ending.UNAVAILABLE and transcript.text:
                # The attempt has output to keep, so it is used up. It has had no effect, and may be made again.
                return replace(error.outcome, ending=Ending.NOT_STARTED)
            return error.outcome
        transcript.finish(reply.text)
        return Outcome(Ending.DONE)

    async def request(
        self,
        call: AgentCall,
        messages: Sequence[Message],
        transcript: Transcript,
        tools: Sequence[ToolDefinition] = (),
        output_schema: Mapping[str, Any] | None = None,
    ) -> Reply:
        history = history_of(self.system_prompt, messages)
        response = await self._stream(call, history, parameters_of(tools, output_schema), transcript)
        usage = response.usage
        tokens = TokenCounts(usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens)
        reply = Reply(text=answer_in(response), tokens=tokens, model=response.model_name or "", provider="openai")
        if reason := why_truncated(history, usage, self.context_tokens):
            raise PromptTooLong(reason, reply)
        if reason := why_unfinished(response, has_tools=bool(tools)):
            raise ModelError(reason, reply)
        return replace(reply, tool_calls=tool_calls_in(response, tools), stored=stored_form(response))

    async def _stream(
        self, call: AgentCall, history: list[ModelMessage], parameters: ModelRequestParameters, transcript: Transcript
    ) -> ModelResponse:
        begun = False
        async with (
            self.host.connect(call) as model,
            model_request_stream(model, history, model_request_parameters=parameters) as stream,
        ):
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
