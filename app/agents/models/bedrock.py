"""Amazon Bedrock's Converse API. boto3 sends the requests itself, since it has to sign them."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import boto3
import httpx
from anyio.to_thread import current_default_thread_limiter
from botocore import UNSIGNED
from botocore.config import Config
from botocore.eventstream import ParserError
from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError
from botocore.exceptions import ConnectionError as NeverSent
from pydantic_ai.exceptions import ModelAPIError, ModelConnectionError, ModelTimeoutError, UserError
from pydantic_ai.models import Model
from pydantic_ai.models.bedrock import BedrockConverseModel
from pydantic_ai.providers.bedrock import BedrockProvider

from app.agents.endpoint import BROKEN_CONNECTION, MAX_CONNECT_SECONDS
from app.agents.http import kind_of, proxy_for
from app.agents.interface import AgentCall, CallError, Ending, Owner, Probe
from app.agents.models.conversation import ModelError
from app.agents.models.host import Host, RequestRejected, call_error, with_parameters
from app.agents.refusals import quote

KEPT_CONNECTIONS = 100


@dataclass
class BedrockHost(Host):
    protocol = "bedrock"
    closes_objects = True

    region: str = field(kw_only=True)
    _model: BedrockConverseModel | None = field(default=None, init=False)
    _building: asyncio.Lock = field(default_factory=asyncio.Lock, init=False)

    @asynccontextmanager
    async def connect(self, call: AgentCall) -> AsyncIterator[Model]:
        model = await self._built()
        # Each open stream takes a thread, of which there would be only 40. The limits on runs are enforced already.
        current_default_thread_limiter().total_tokens = math.inf
        await call.before_send()
        try:
            yield model
        except ModelAPIError as error:
            raise self._explain(error) from None
        except ParamValidationError as error:
            raise RequestRejected(f"{self.endpoint.title} was not called: {self._quote(str(error))}") from None

    async def probe(self, owner: Owner) -> Probe:
        """A request without messages is refused only after the credentials have been accepted, and costs nothing."""
        try:
            async with asyncio.timeout(self.endpoint.probe_timeout_seconds):
                client = (await self._built()).client
                await asyncio.to_thread(client.converse, modelId=self.model, messages=[])
        except ClientError as error:
            status, words = error.response["ResponseMetadata"]["HTTPStatusCode"], _words_of(error)
            if status != 400 or "message" not in words.lower():
                return Probe(False if status < 429 else None, f"{self.endpoint.title} answered {self._quote(words)}")
        except (BotoCoreError, TimeoutError) as error:
            return Probe(None, f"{self.endpoint.title} did not answer ({kind_of(error)}).")
        return Probe(True, f"{self.endpoint.title} takes requests for the model '{self.model}'.")

    async def _built(self) -> BedrockConverseModel:
        """Not at the start, since the search for credentials can go over the network, and can fail for a while."""
        async with self._building:
            if self._model is None:
                try:
                    provider = BedrockProvider(bedrock_client=await asyncio.to_thread(self._client))
                    self._model = BedrockConverseModel(self.model, provider=provider, settings={"cache": True})
                except (BotoCoreError, UserError) as error:
                    raise ModelError(f"{self.endpoint.title} was not called: {self._quote(str(error))}") from None
            return self._model

    def _client(self) -> Any:
        endpoint, session = self.endpoint, boto3.Session(region_name=self.region)
        if not (endpoint.key or session.get_credentials()):
            raise ModelError(f"{endpoint.title} has no AWS credentials. Give the process a role, or set its key_env.")
        proxy = proxy_for(url := httpx.URL(endpoint.url))
        config = Config(
            signature_version=UNSIGNED if endpoint.key else "v4",  # and never AWS_BEARER_TOKEN_BEDROCK, unasked
            retries={"total_max_attempts": 1, "mode": "standard"},
            connect_timeout=min(endpoint.timeout_seconds, MAX_CONNECT_SECONDS),
            read_timeout=endpoint.timeout_seconds,
            proxies={url.scheme: proxy} if proxy else {},
            max_pool_connections=KEPT_CONNECTIONS,
        )
        client = session.client("bedrock-runtime", endpoint_url=endpoint.url, config=config)
        client.meta.events.register("before-parameter-build.*.ConverseStream", self._add_parameters)
        client.meta.events.register("before-send", self._add_key)
        return client

    def _add_parameters(self, params: dict[str, Any], **_: object) -> None:
        merged = with_parameters(params, self.parameters)
        params.clear()
        params.update(merged)

    def _add_key(self, request: Any, **_: object) -> None:
        if self.endpoint.key:
            request.headers.update(self.endpoint.key.as_header)

    def _explain(self, error: ModelAPIError) -> CallError:
        title, cause = self.endpoint.title, error.__cause__
        if isinstance(cause, ClientError):
            return call_error(error, f"{title} answered {self._quote(_words_of(cause))}", error.retry_after)
        if isinstance(cause, NeverSent):
            return CallError(Ending.UNAVAILABLE, f"{title} cannot be reached ({type(cause).__name__}).")
        if isinstance(error, ModelTimeoutError):
            return CallError.of(self.endpoint.silent())
        if isinstance(cause, ParserError) or (isinstance(error, ModelConnectionError) and error.phase):
            return CallError.of(BROKEN_CONNECTION)
        return call_error(error, f"{title} gave no answer: {self._quote(error.message)}", None)

    def _quote(self, text: str) -> str:
        return quote(text, self.endpoint.key.value if self.endpoint.key else None)


def _words_of(error: ClientError) -> str:
    """A complaint about a signature goes on to quote the request's headers, with the session's token."""
    details = error.response.get("Error", {})
    return f"{details.get('Code')}: {details.get('Message') or 'no reason given'}".splitlines()[0]
