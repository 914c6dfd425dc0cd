"""Carries the SDK's requests through our own HTTP client, which sends none of them twice."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import httpx
import httpx2
from mcp.client.streamable_http import LAST_EVENT_ID, MCP_SESSION_ID, streamable_http_client

from app.agents.endpoint import AgentEndpoint, Request
from app.agents.http import NEVER_SENT, kind_of
from app.agents.interface import CallError, Ending, Outcome, Owner
from app.agents.refusals import outcome_of_refusal
from app.agents.response import DRAIN_SECONDS, AgentResponse
from app.agents.tools.connection import MAX_MESSAGE_BYTES, TOO_LARGE, Retire

GOODBYE_SECONDS = 2.0
_PASSED_BACK = ("content-type", MCP_SESSION_ID)
_JSON = {"content-type": "application/json"}


class RequestFailed(httpx2.RequestError):
    """The SDK makes this the cause of the error that the request's caller gets."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__("The request failed")
        self.outcome = outcome


@asynccontextmanager
async def connect(endpoint: AgentEndpoint, owner: Owner, retire: Retire) -> AsyncIterator[Any]:
    async with (
        httpx2.AsyncClient(transport=_Relay(endpoint, owner, retire), trust_env=False) as client,
        streamable_http_client(
            endpoint.url, http_client=client, max_sse_event_size=MAX_MESSAGE_BYTES, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


@dataclass(eq=False, repr=False)
class _Relay(httpx2.AsyncBaseTransport):
    endpoint: AgentEndpoint
    owner: Owner
    retire: Retire

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if request.method == "GET" and LAST_EVENT_ID not in request.headers:
            return httpx2.Response(405)  # we keep no stream open for what a server may say unasked
        try:
            async with asyncio.timeout(GOODBYE_SECONDS if request.method == "DELETE" else None):
                return await self._send(request)
        except (CallError, *NEVER_SENT) as error:
            if request.method != "POST":  # a stream that cannot be resumed proves nothing about its call
                raise httpx2.ReadError("The stream is lost") from None
            unreachable = Outcome(Ending.UNAVAILABLE, f"{self.endpoint.title} cannot be reached ({kind_of(error)}).")
            raise RequestFailed(error.outcome if isinstance(error, CallError) else unreachable) from None
        except httpx.TimeoutException:
            raise httpx2.ReadTimeout("No answer") from None
        except httpx.HTTPError:
            raise httpx2.ReadError("The connection broke") from None

    async def _send(self, request: httpx2.Request) -> httpx2.Response:
        headers = {
            name.title(): value
            for name, value in request.headers.items()
            if name.startswith("mcp-") or name in ("accept", LAST_EVENT_ID)
        }
        ours = Request(self.endpoint.url, await request.aread(), headers, request.method)
        response = await self.endpoint.send_once(self.owner, ours)
        status = response.http.status_code
        if not response.http.is_success:
            if outcome := self._refusal(request, response):
                raise CallError.of(outcome)
            return httpx2.Response(max(400, status), headers=_JSON, content=json.dumps(response.body))
        passed = {name: response.http.headers[name] for name in _PASSED_BACK if name in response.http.headers}
        if response.streams:
            return httpx2.Response(status, headers=passed, stream=_Events(response.http))
        return httpx2.Response(status, headers=passed, content=await self._whole(response.http))

    def _refusal(self, request: httpx2.Request, response: AgentResponse) -> Outcome | None:
        """None for what is part of the protocol, and so for the SDK to read."""
        status, reason = response.http.status_code, self.endpoint.explain(response)
        if status == 401 and self.endpoint.tokens:
            return Outcome(Ending.NOT_STARTED, reason)  # the next try has a fresh token
        if status in (400, 404) and MCP_SESSION_ID in request.headers:  # the protocol says 404, and many send 400
            self.retire()
            return Outcome(Ending.NOT_STARTED, f"{self.endpoint.title} no longer knows our session (HTTP {status}).")
        if request.headers.get("mcp-method") == "server/discover":  # earlier protocols refuse it in many ways
            return None
        if status in (400, 404) and "jsonrpc" in response.body:
            return None
        if status == 500:  # the tool may have done its work first
            return Outcome(Ending.UNKNOWN, reason)
        return outcome_of_refusal(response.http, response.body, reason)

    async def _whole(self, response: httpx.Response) -> bytes:
        body = bytearray()
        async with aclosing(response):
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_MESSAGE_BYTES:
                    raise CallError(Ending.UNKNOWN, f"{self.endpoint.title} sent no usable answer: {TOO_LARGE}.")
        return bytes(body)


class _Events(httpx2.AsyncByteStream):
    def __init__(self, response: httpx.Response) -> None:
        self._response = response
        self._chunks = response.aiter_bytes()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._chunks:
            yield chunk
            await asyncio.sleep(0)  # a fast stream never waits, and would starve the worker's other runs

    async def aclose(self) -> None:
        """Reads to the end, if that comes next, so that the connection can be reused."""
        async with aclosing(self._response):
            with suppress(httpx.HTTPError, TimeoutError):
                async with asyncio.timeout(DRAIN_SECONDS):
                    await anext(self._chunks, None)
