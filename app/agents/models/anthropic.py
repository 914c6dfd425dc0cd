"""Anthropic's Messages API."""

import logging
from urllib.parse import quote

from anthropic import AsyncAnthropic
from pydantic_ai.models import Model
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from app.agents.endpoint import Request
from app.agents.interface import Owner, Probe
from app.agents.models.relay import NO_KEY, RelayedHost, relayed_client

_VERSION = {"anthropic-version": "2023-06-01"}


class AnthropicHost(RelayedHost):
    protocol = "anthropic"
    key_header = "x-api-key"
    closes_objects = True

    def build(self, name: str) -> Model:
        logging.getLogger("anthropic").setLevel(logging.WARNING)  # with ANTHROPIC_LOG, it would log prompts
        sdk = AsyncAnthropic(
            base_url=self.endpoint.url,
            api_key=NO_KEY,
            http_client=relayed_client("/v1/messages", (*_VERSION, "anthropic-beta")),
            default_headers={**_VERSION, "anthropic-beta": ""},  # over any in ANTHROPIC_CUSTOM_HEADERS
            max_retries=0,
            open_telemetry=False,
        )
        return AnthropicModel(name, provider=AnthropicProvider(anthropic_client=sdk), settings={"cache": True})

    async def probe(self, owner: Owner) -> Probe:
        url = self.endpoint.below(f"/v1/models/{quote(self.model)}")
        return await self.look_up_model(owner, Request(url, headers=_VERSION))
