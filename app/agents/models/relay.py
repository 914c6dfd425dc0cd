"""Carries an SDK's request through our own HTTP client, and lets us see the reply before the SDK does."""

import json
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack, aclosing

import httpx2

from app.agents.answers import EVENT_STREAM, AgentResponse
from app.agents.bodies import json_object, read_refusal
from app.agents.endpoint import Endpoint, Request
from app.agents.interface import AgentCall, CallError


class Relay(httpx2.AsyncBaseTransport):
    """For one request. Keys, proxies, limits and timeouts are thus the same as for every other agent.

    The SDK's headers are left behind, so nothing that it finds in the environment reaches the host.
    """

    def __init__(
        self, endpoint: Endpoint, call: AgentCall, url: str, mend: Callable[[AgentResponse], AsyncGenerator[bytes]]
    ) -> None:
        self.answer: AgentResponse | None = None
        self.refusal: dict[str, object] | None = None  # the body of a response that was no success
        self.failure: CallError | None = None  # kept here, since an SDK wraps what its transport raises
        self._endpoint = endpoint
        self._call = call
        self._url = url
        self._mend = mend
        self._exits = AsyncExitStack()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        body = {name: value for name, value in json_object(await request.aread()).items() if value is not None}
        ours = Request(self._url, body, {"Accept": f"{EVENT_STREAM}, application/json"})
        try:
            self.answer = answer = await self._exits.enter_async_context(self._endpoint.opened(self._call, ours))
        except CallError as failure:
            self.failure = failure
            raise httpx2.ConnectError("No response") from None
        if not answer.response.is_success:
            self.refusal = await read_refusal(answer.response)
            return httpx2.Response(max(400, answer.response.status_code), content=json.dumps(self.refusal))
        stream = self._stream(answer)
        self._exits.push_async_callback(stream.aclose)
        return httpx2.Response(200, headers={"Content-Type": EVENT_STREAM}, content=stream)

    async def aclose(self) -> None:
        await self._exits.aclose()

    async def _stream(self, answer: AgentResponse) -> AsyncGenerator[bytes]:
        try:
            with self._endpoint.reading():
                async with aclosing(self._mend(answer)) as chunks:
                    async for chunk in chunks:
                        yield chunk
        except CallError as failure:
            self.failure = failure
