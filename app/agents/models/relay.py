"""Carries an SDK's requests through our own HTTP client, and lets us see each reply before the SDK does.

Keys, proxies, limits and timeouts are thus the same as for every other agent.
"""

import json
from abc import abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import httpx2
from pydantic_ai.exceptions import ModelAPIError
from pydantic_ai.models import Model

from app.agents.bodies import json_object
from app.agents.endpoint import AgentEndpoint, Request
from app.agents.interface import AgentCall, CallError, Owner, Probe
from app.agents.models.chunks import Chunk, ChunkReader
from app.agents.models.conversation import ModelError
from app.agents.models.host import Host, RequestRejected, call_error, with_parameters
from app.agents.refusals import error_in, is_permanent, outcome_of_refusal, retry_after
from app.agents.response import EVENT_STREAM, AgentResponse
from app.agents.text import shorten

NO_KEY = "the-relay-has-the-key"  # keeps an SDK from looking for one


@dataclass(eq=False, repr=False)
class Relay:
    """For one request."""

    endpoint: AgentEndpoint
    call: AgentCall
    parameters: Mapping[str, Any]
    response: AgentResponse | None = None
    error: Exception | None = None  # kept here, since an SDK wraps what its transport raises
    exits: AsyncExitStack = field(default_factory=AsyncExitStack)

    async def send(self, path: str, body: Mapping[str, Any], headers: Mapping[str, str]) -> AgentResponse:
        headers = {**headers, "Accept": f"{EVENT_STREAM}, application/json"}
        request = Request(self.endpoint.below(path), with_parameters(body, self.parameters), headers)
        try:
            self.response = await self.exits.enter_async_context(self.endpoint.open(self.call, request))
        except Exception as error:
            self.error = error
            raise
        return self.response

    async def chunks(self, reader: ChunkReader) -> AsyncGenerator[Chunk]:
        """Ends quietly at an error of ours, so that the library gives up the text that it is holding back."""
        try:
            with self.endpoint.classifying_errors():
                async with aclosing(reader.read()) as chunks:
                    async for chunk in chunks:
                        yield chunk
        except CallError as error:
            self.error = error

    def explain(self, error: ModelAPIError) -> CallError:
        title, response = self.endpoint.title, self.response
        if response is None:
            return RequestRejected(f"{title} was not called: {shorten(error.message, 500)}")
        body = response.body
        if not response.http.is_success:
            reason = self.endpoint.explain(response)
        elif error.in_stream:
            body = error.body if isinstance(error.body, dict) and "error" in error.body else {"error": error.body}
            reason = response.reported(error_in(body)).reason
        else:
            reason = f"{title} sent no answer that could be read: {response.quote(error.message)}"
        if is_permanent(body):
            return ModelError(reason)
        return call_error(error, reason, retry_after(response.http) or error.retry_after)


current_relay: ContextVar[Relay] = ContextVar("relay")
"""An SDK's client serves every run, and finds here the request that it is making."""


@dataclass
class RelayedHost(Host):
    _models: dict[str, Model] = field(default_factory=dict, init=False)

    @abstractmethod
    def build(self, name: str) -> Model:
        """The library's model, on an SDK client that sends through `current_relay`."""

    async def model_name(self, owner: Owner) -> str:
        return self.model

    @asynccontextmanager
    async def connect(self, call: AgentCall) -> AsyncIterator[Model]:
        name = await self.model_name(call.owner)
        if name not in self._models:
            self._models = {name: self.build(name)}
        relay = Relay(self.endpoint, call, self.parameters)
        async with relay.exits:
            relay.exits.callback(current_relay.reset, current_relay.set(relay))
            try:
                yield self._models[name]
            except ModelAPIError as error:
                raise relay.error or relay.explain(error) from None
            except Exception as error:
                raise relay.error or error from None
        if relay.error:
            raise relay.error

    async def look_up_model(self, owner: Owner, request: Request) -> Probe:
        """A gateway may pass requests on without describing any model, so only a 404 that names it is proof."""
        response = await self.endpoint.fetch(owner, request)
        if response.http.is_success:
            return Probe(True, f"{self.endpoint.title} serves the model '{self.model}'.")
        if response.http.status_code == 404 and self.model not in error_in(response.body):
            return Probe(None, self.endpoint.explain(response))
        return self.refusal(response)

    def refusal(self, response: AgentResponse) -> Probe:
        return CallError.of(outcome_of_refusal(response.http, response.body, self.endpoint.explain(response))).probe


@dataclass
class _Transport(httpx2.AsyncBaseTransport):
    path: str
    kept_headers: tuple[str, ...]

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        relay = current_relay.get()
        headers = {name: request.headers[name] for name in self.kept_headers if request.headers.get(name)}
        response = await relay.send(self.path, json_object(await request.aread()), headers)
        if not response.http.is_success:
            return httpx2.Response(max(400, response.http.status_code), content=json.dumps(response.body))
        frames = _frames(relay.chunks(ChunkReader(relay.endpoint, response)))
        relay.exits.push_async_callback(frames.aclose)
        return httpx2.Response(200, headers={"Content-Type": EVENT_STREAM}, content=frames)


def relayed_client(path: str, kept_headers: tuple[str, ...] = ()) -> httpx2.AsyncClient:
    """The SDK's address and other headers are left behind, and with them whatever it finds in the environment."""
    return httpx2.AsyncClient(transport=_Transport(path, kept_headers), trust_env=False)


async def _frames(chunks: AsyncGenerator[Chunk]) -> AsyncGenerator[bytes]:
    async with aclosing(chunks):
        async for chunk in chunks:
            name = f"event: {chunk['type']}\n" if "type" in chunk else ""  # Anthropic names each event for its type
            yield f"{name}data: {json.dumps(chunk)}\n\n".encode()
