"""Google's Gemini API. It needs the extra `gemini`."""

from urllib.parse import quote

from google.genai import Client
from google.genai.client import DebugConfig
from google.genai.types import HttpOptions, HttpRetryOptions
from pydantic_ai.models import Model
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.providers.google import GoogleProvider

from app.agents.endpoint import Request
from app.agents.interface import Owner, Probe
from app.agents.models.relay import NO_KEY, RelayedHost, relayed_client


class GeminiHost(RelayedHost):
    protocol = "gemini"
    key_header = "x-goog-api-key"

    def build(self, name: str) -> Model:
        options = HttpOptions(
            base_url=self.endpoint.url,
            api_version="v1beta",
            httpx_async_client=relayed_client(f"{self._path}:streamGenerateContent?alt=sse"),
            retry_options=HttpRetryOptions(attempts=1),
        )
        # Each of these would otherwise come from the environment.
        sdk = Client(vertexai=False, api_key=NO_KEY, http_options=options, debug_config=DebugConfig(client_mode=None))
        return GoogleModel(name, provider=GoogleProvider(client=sdk))

    async def probe(self, owner: Owner) -> Probe:
        return await self.look_up_model(owner, Request(self.endpoint.below(self._path)))

    @property
    def _path(self) -> str:
        return f"/v1beta/models/{quote(self.model.removeprefix('models/'))}"
