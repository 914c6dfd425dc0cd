"""A host of OpenAI's chat completions API, as Ollama, vLLM, llama.cpp and most others offer it."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import httpx2
from openai import AsyncOpenAI
from pydantic_ai.exceptions import ModelAPIError, ModelContextWindowExceededError
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider
from pydantic_ai.settings import ModelSettings

from app.agents.endpoint import AgentEndpoint, Request
from app.agents.interface import AgentCall, CallError, Ending, Owner, Probe
from app.agents.models.chunks import ChunkNormalizer
from app.agents.models.client import Host, ending_of
from app.agents.models.conversation import PromptTooLong
from app.agents.models.relay import Relay
from app.agents.refusals import error_in, is_permanent, retry_after
from app.agents.response import AgentResponse
from app.agents.text import shorten

MODELS, COMPLETIONS = "/models", "/chat/completions"

# Some hosts give the running total in every chunk, and none gives increments.
_PROFILE = OpenAIModelProfile(openai_chat_streaming_repeats_usage_totals=True)


@dataclass(frozen=True)
class OpenAiHost(Host):
    endpoint: AgentEndpoint
    model: str | None = None  # otherwise the only one that it serves
    parameters: Mapping[str, Any] = field(default_factory=dict)

    @asynccontextmanager
    async def connect(self, call: AgentCall) -> AsyncIterator[Model]:
        name = self.model or self._only_one(await self._served(call.owner))
        relay = Relay(self.endpoint, call, self.endpoint.below(COMPLETIONS), ChunkNormalizer(self.endpoint).normalize)
        async with httpx2.AsyncClient(transport=relay, trust_env=False) as http:
            sdk = AsyncOpenAI(base_url=self.endpoint.url, api_key="the relay has it", http_client=http, max_retries=0)
            provider = OpenAICompatibleProvider("openai-compatible", openai_client=sdk, profile=_PROFILE)
            try:
                yield OpenAIChatModel(name, provider=provider, settings=ModelSettings(extra_body=dict(self.parameters)))
            except ModelAPIError as error:
                raise relay.error or self._explain(error, relay.response) from None
        if relay.error:
            raise relay.error

    async def probe(self, owner: Owner) -> Probe:
        try:
            served = await self._served(owner)
            model = self.model or self._only_one(served)
        except CallError as error:
            if error.outcome.ending is Ending.FAILED and await self._works_unlisted(owner):
                return Probe(True, f"{self.endpoint.title} takes requests, though it does not list its models.")
            return error.probe
        if {model, f"{model}:latest"}.isdisjoint(served):  # some servers take any name, so this proves nothing
            return Probe(None, f"{self.endpoint.title} answers, but does not list the model '{model}'.")
        return Probe(True, f"{self.endpoint.title} serves the model '{shorten(model, 200)}'.")

    def _explain(self, error: ModelAPIError, response: AgentResponse | None) -> CallError:
        if response is None:
            return CallError(Ending.FAILED, f"{self.endpoint.title} was not called: {shorten(error.message, 500)}")
        body = {"error": error.body} if response.http.is_success else response.body
        if not response.http.is_success:
            reason = self.endpoint.explain(response)
        elif error.in_stream:
            reason = response.reported(error_in(body)).reason
        else:
            reason = f"{self.endpoint.title} sent no answer that could be read: {response.quote(error.message)}"
        if isinstance(error, ModelContextWindowExceededError):
            return PromptTooLong(reason)
        ending = Ending.FAILED if is_permanent(body) else ending_of(error)
        return CallError(ending, reason, retry_after(response.http))

    async def _works_unlisted(self, owner: Owner) -> bool:
        """Anthropic refuses to list models even for a good key, and an Azure deployment has no list.

        A request without messages is refused only after the key has been accepted, and costs nothing.
        """
        with suppress(CallError):
            listing = await self.endpoint.fetch(owner, Request(self.endpoint.below(MODELS)))
            if self.model and (listing.http.status_code in (401, 403) or "api-version=" in self.endpoint.url):
                empty = Request(self.endpoint.below(COMPLETIONS), {"model": self.model, "messages": []})
                response = await self.endpoint.fetch(owner, empty)
                return response.http.status_code in (400, 422) and "messages" in error_in(response.body).lower()
        return False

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
