"""The client for a model, whatever its host."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from pydantic_ai.direct import model_request_stream
from pydantic_ai.exceptions import UnexpectedModelBehavior, UserError
from pydantic_ai.messages import ModelMessage, ModelResponse, PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta
from pydantic_ai.models import ModelRequestParameters, StreamedResponse

from app.agents.interface import AgentCall, CallError, Owner, Probe
from app.agents.models.answers import WordCounts, answer_in, finish_reason_of, why_truncated, why_unfinished
from app.agents.models.conversation import (
    MAX_STORED_BYTES,
    AssistantMessage,
    Message,
    Model,
    ModelError,
    PromptTooLong,
    Reply,
    ToolDefinition,
)
from app.agents.models.host import Host, RequestRejected
from app.agents.models.messages import history_of, make_storable, stored_form, tool_calls_in
from app.agents.models.metering import tokens_of
from app.agents.models.schemas import for_output, for_tools, lists_all_properties
from app.agents.response import CLOSED_EARLY
from app.agents.text import shorten
from app.agents.transcript import MAX_TEXT_BYTES, Transcript
from app.agents.usage import Usage

# The library trusts the shape of what it gets, be it a tool's schema or a host's reply.
_MALFORMED = (UserError, UnexpectedModelBehavior, AttributeError, LookupError, RecursionError, TypeError, ValueError)


@dataclass(frozen=True)
class ChatModel(Model):
    host: Host
    system_prompt: str | None = None
    context_tokens: int | None = None
    _parsed: WeakKeyDictionary[AssistantMessage, ModelResponse] = field(default_factory=WeakKeyDictionary, repr=False)
    _words: WordCounts = field(default_factory=WordCounts, repr=False)

    async def request(
        self,
        call: AgentCall,
        messages: Sequence[Message],
        transcript: Transcript,
        tools: Sequence[ToolDefinition] = (),
        output_schema: Mapping[str, Any] | None = None,
    ) -> Reply:
        await call.meter.check()
        history = history_of(self.system_prompt, messages, self._parsed)
        # Many hosts hold a model to the schema from its first token, so that it could never call a tool.
        if output_schema and not tools and (not self.host.closes_objects or lists_all_properties(output_schema)):
            with suppress(RequestRejected):  # the host has no structured output, or none for this schema
                return await self._request(call, history, transcript, tools, for_output(output_schema))
        return await self._request(call, history, transcript, tools, for_tools(tools))

    async def probe(self, agent_id: str, owner: Owner) -> Probe:
        try:
            return await self.host.probe(owner)
        except CallError as error:
            return error.probe

    async def _request(
        self,
        call: AgentCall,
        history: list[ModelMessage],
        transcript: Transcript,
        tools: Sequence[ToolDefinition],
        parameters: ModelRequestParameters,
    ) -> Reply:
        response = None
        try:
            async with (
                self.host.connect(call) as model,
                model_request_stream(model, history, model_request_parameters=parameters) as stream,
            ):
                try:
                    await _say(stream, transcript)
                finally:  # a host charges for a reply that is cut off, too
                    response = stream.get()
                    usage = call.meter.add(tokens_of(history, parameters.function_tools, response))
            return self._reply(response, usage, history, tools)
        except _MALFORMED as error:
            title, cause = self.host.endpoint.title, type(error).__name__
            if response:
                raise ModelError(f"{title} sent a reply that could not be read ({cause}).") from None
            said = shorten(str(error), 500) if isinstance(error, UserError) else cause
            raise RequestRejected(f"{title} could not be asked, perhaps for a tool's schema: {said}") from None

    def _reply(
        self, response: ModelResponse, usage: Usage, history: list[ModelMessage], tools: Sequence[ToolDefinition]
    ) -> Reply:
        if finish_reason_of(response) is None:
            raise CallError.of(CLOSED_EARLY)
        make_storable(response)
        cuts_prompts = self.host.protocol == "openai"
        if reason := why_truncated(history, response, self.context_tokens, self._words, cuts_prompts=cuts_prompts):
            raise PromptTooLong(reason)
        if reason := why_unfinished(response, has_tools=bool(tools)):
            raise ModelError(reason)
        stored = stored_form(response) if response.tool_calls else b""
        if len(stored) > MAX_STORED_BYTES:
            raise ModelError(f"The model's tool calls and thinking are over {MAX_STORED_BYTES} bytes.")
        return Reply(
            text=shorten(answer_in(response), MAX_TEXT_BYTES),
            tool_calls=tool_calls_in(response, tools),
            usage=usage,
            stored=stored.decode() or None,
        )


async def _say(stream: StreamedResponse, transcript: Transcript) -> None:
    begun = False
    async for event in stream:
        match event:
            case PartStartEvent(part=TextPart(content=text)) | PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                text = text if begun else text.lstrip("\n")  # blank lines follow the thinking
                begun = begun or bool(text)
                transcript.say(text)
