"""Carries an SDK's request through our own HTTP client, and lets us see the reply before the SDK does."""

import json
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack, aclosing

import httpx2

from app.agents.bodies import json_object
from app.agents.endpoint import AgentEndpoint, Request
from app.agents.interface import AgentCall, CallError
from app.agents.response import EVENT_STREAM, AgentResponse


class Relay(httpx2.AsyncBaseTransport):
    """For one request. Keys, proxies, limits and timeouts are thus the same as for every other agent.

    The SDK's headers are left behind, so nothing that it finds in the environment reaches the host.
    """

    def __init__(
        self,
        endpoint: AgentEndpoint,
        call: AgentCall,
        url: str,
        normalize: Callable[[AgentResponse], AsyncGenerator[bytes]],
    ) -> None:
        self.response: AgentResponse | None = None
        self.error: CallError | None = None  # kept here, since an SDK wraps what its transport raises
        self._endpoint = endpoint
        self._call = call
        self._url = url
        self._normalize = normalize
        self._exits = AsyncExitStack()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        body = {name: value for name, value in json_object(await request.aread()).items() if value is not None}
        ours = Request(self._url, body, {"Accept": f"{EVENT_STREAM}, application/json"})
        try:
            self.response = response = await self._exits.enter_async_context(self._endpoint.open(self._call, ours))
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
            with self._endpoint.classifying_errors():
                async with aclosing(self._normalize(response)) as chunks:
                    async for chunk in chunks:
                        yield chunk
        except CallError as error:
            self.error = error
