"""Carries an SDK's request through our own HTTP client, and lets us see the reply before the SDK does."""

import json
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, field

import httpx2

from app.agents.bodies import json_object
from app.agents.endpoint import AgentEndpoint, Request
from app.agents.interface import AgentCall, CallError
from app.agents.response import EVENT_STREAM, AgentResponse


@dataclass(eq=False, repr=False)
class Relay(httpx2.AsyncBaseTransport):
    """For one request. Keys, proxies, limits and timeouts are thus the same as for every other agent.

    The SDK's headers are left behind, so nothing that it finds in the environment reaches the host.
    """

    endpoint: AgentEndpoint
    call: AgentCall
    url: str
    normalize: Callable[[AgentResponse], AsyncGenerator[bytes]]
    response: AgentResponse | None = None
    error: CallError | None = None  # kept here, since an SDK wraps what its transport raises
    _exits: AsyncExitStack = field(default_factory=AsyncExitStack)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        body = {name: value for name, value in json_object(await request.aread()).items() if value is not None}
        ours = Request(self.url, body, {"Accept": f"{EVENT_STREAM}, application/json"})
        try:
            self.response = response = await self._exits.enter_async_context(self.endpoint.open(self.call, ours))
        except CallError as error:
            self.error = error
            raise httpx2.ConnectError("No response") from None
        if not response.http.is_success:
            return httpx2.Response(max(400, response.http.status_code), content=json.dumps(response.body))
        stream = self._stream(response)
        self._exits.push_async_callback(stream.aclose)
        return httpx2.Response(200, headers={"Content-Type": EVENT_STREAM}, content=stream)

    async def aclose(self) -> None:
        await self._exits.aclose()

    async def _stream(self, response: AgentResponse) -> AsyncGenerator[bytes]:
        try:
            with self.endpoint.classifying_errors():
                async with aclosing(self.normalize(response)) as chunks:
                    async for chunk in chunks:
                        yield chunk
        except CallError as error:
            self.error = error
