"""Hosts of OpenAI's chat completions API: OpenAI, Azure, Ollama, vLLM, llama.cpp and most others."""

import json
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import httpx2
from cachetools import LRUCache
from openai import APIError, APIStatusError, AsyncOpenAI, NotGiven, Omit
from openai.types.chat import ChatCompletionChunk
from pydantic import ValidationError
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider
from pydantic_ai.settings import ModelSettings

from app.agents.endpoint import Request
from app.agents.interface import CallError, Ending, Owner, Probe
from app.agents.models.chunks import Chunk, CompletionReader
from app.agents.models.relay import NO_KEY, RelayedHost, current_relay, relayed_client
from app.agents.refusals import error_in
from app.agents.text import shorten

MODELS, COMPLETIONS = "/models", "/chat/completions"
KEPT_TOOLSETS = 16

_PROFILE = OpenAIModelProfile(
    openai_chat_streaming_repeats_usage_totals=True,  # some hosts give the total in every chunk, and none increments
    # The library would judge these by the model's name, and without seeing `parameters`. The host knows better.
    supports_json_schema_output=True,
    openai_chat_function_tools_require_reasoning_off=False,
)
_CHUNK = {"id": "", "created": 0, "object": "chat.completion.chunk"}
_SDK_OPTIONS = {"extra_headers", "extra_body", "timeout"}


class OpenAiHost(RelayedHost):
    protocol = "openai"

    def build(self, name: str) -> Model:
        sdk = AsyncOpenAI(base_url=self.endpoint.url, api_key=NO_KEY, http_client=relayed_client(COMPLETIONS))
        sdk.chat.completions.create = _create  # type: ignore[method-assign, assignment]
        provider = OpenAICompatibleProvider("openai-compatible", openai_client=sdk, profile=_PROFILE)
        return _ChatCompletions(name, provider=provider)

    async def model_name(self, owner: Owner) -> str:
        return self.model or self._only_one(await self._served(owner))

    async def probe(self, owner: Owner) -> Probe:
        try:
            served = await self._served(owner)
        except CallError as error:
            if error.outcome.ending is Ending.FAILED and await self._works_unlisted(owner):
                return Probe(True, f"{self.endpoint.title} takes requests, though it does not list its models.")
            raise
        model = self.model or self._only_one(served)
        if {model, f"{model}:latest"}.isdisjoint(served):  # some servers take any name, so this proves nothing
            return Probe(None, f"{self.endpoint.title} answers, but does not list the model '{model}'.")
        return Probe(True, f"{self.endpoint.title} serves the model '{shorten(model, 200)}'.")

    async def _works_unlisted(self, owner: Owner) -> bool:
        """Anthropic refuses to list models even for a good key, and an Azure deployment has no list."""
        with suppress(CallError):
            listing = await self.endpoint.fetch(owner, Request(self.endpoint.below(MODELS)))
            if self.model and (listing.http.status_code in (401, 403) or "api-version=" in self.endpoint.url):
                return bool((await self._send_nothing(owner)).usable)
        return False

    async def _send_nothing(self, owner: Owner) -> Probe:
        """A request without messages is refused only after the key has been accepted, and costs nothing."""
        empty = Request(self.endpoint.below(COMPLETIONS), {"model": self.model, "messages": []})
        response = await self.endpoint.fetch(owner, empty)
        if response.http.status_code in (400, 422) and "messages" in error_in(response.body).lower():
            return Probe(True, f"{self.endpoint.title} takes requests for the model '{self.model}'.")
        return self.refusal(response)

    async def _served(self, owner: Owner) -> list[str]:
        data = (await self.endpoint.look_up(owner, Request(self.endpoint.below(MODELS)))).body.get("data")
        listed = data if isinstance(data, list) else []
        return [str(each["id"]) for each in listed if isinstance(each, dict) and "id" in each]

    def _only_one(self, served: list[str]) -> str:
        if len(served) == 1:
            return served[0]
        choice = shorten(", ".join(served), 300) or "none"
        reason = f"{self.endpoint.title} needs its model named, in AGENTS_FILE or with --model. It lists: {choice}"
        raise CallError(Ending.FAILED, reason)


class AzureHost(OpenAiHost):
    protocol = "azure"
    key_header = "api-key"

    async def probe(self, owner: Owner) -> Probe:
        """Azure's list of models is its catalogue, and says nothing of deployments."""
        return await self._send_nothing(owner)


_Prepared = tuple[ModelSettings | None, ModelRequestParameters]


class _ChatCompletions(OpenAIChatModel):
    def prepare_request(
        self, model_settings: ModelSettings | None, model_request_parameters: ModelRequestParameters
    ) -> _Prepared:
        """Every round offers the same tools, and the library would copy and rewrite their schemas each time."""
        tools = model_request_parameters.function_tools
        if model_settings or not tools:
            return super().prepare_request(model_settings, model_request_parameters)
        key = json.dumps([(tool.name, tool.description, tool.parameters_json_schema) for tool in tools])
        if key not in self._prepared:
            self._prepared[key] = super().prepare_request(None, model_request_parameters)
        return self._prepared[key]

    @cached_property
    def _prepared(self) -> LRUCache[str, _Prepared]:
        return LRUCache(KEPT_TOOLSETS)


async def _create(**fields: Any) -> "_Stream":
    """In place of the SDK's method, which takes half of a request's CPU to check, encode and parse the same again."""
    relay = current_relay.get()
    body = {
        name: value
        for name, value in fields.items()
        if name not in _SDK_OPTIONS and not isinstance(value, Omit | NotGiven)
    }
    response = await relay.send(COMPLETIONS, body, {})
    if not response.http.is_success:
        refusal = httpx2.Response(max(400, response.http.status_code), request=httpx2.Request("POST", COMPLETIONS))
        raise APIStatusError(error_in(response.body), response=refusal, body=response.body.get("error", response.body))
    return _Stream(relay.chunks(CompletionReader(relay.endpoint, response)))


@dataclass
class _Stream:
    """As much of the SDK's `AsyncStream` as the library uses."""

    chunks: AsyncGenerator[Chunk]

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> ChatCompletionChunk:
        chunk = await anext(self.chunks)
        if error := chunk.get("error"):
            raise APIError(error["message"], httpx2.Request("POST", COMPLETIONS), body=error)
        try:
            return ChatCompletionChunk.model_validate(_CHUNK | chunk)
        except ValidationError:  # this takes anything, and ten times as long
            return ChatCompletionChunk.construct(**chunk)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self.chunks.aclose()
