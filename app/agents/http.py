"""The HTTP client for agents and their token service, and careful ways to read what they send."""

import asyncio
import json
from contextlib import suppress
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

# A request sent just as the server closes an idle connection cannot be told from one that the agent began to work on,
# and would need review. So we always close first: uvicorn waits 5 s.
KEEP_ALIVE_SECONDS = 2.0
MAX_REPLY_BYTES = 256 * 1024
REPLY_SECONDS = 5.0

NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
"""Raised before any response, these prove that the server did not get the request."""


def agent_http_client() -> httpx.AsyncClient:
    """One for each process. It has no limit on connections, since the limits on runs are enforced before a call."""
    limits = httpx.Limits(max_connections=None, keepalive_expiry=KEEP_ALIVE_SECONDS)
    return httpx.AsyncClient(
        transport=_Transport(limits=limits),
        headers={"Accept-Encoding": "identity"},  # compression holds a stream back, and hides its size
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),  # owners share the client, so it keeps no cookies
    )


class _Transport(AiohttpTransport):
    """aiohttp, with its errors named as httpx would name them.

    httpx's own pool scans every connection for each request, and takes two to three times the CPU at best.
    """

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if request.url.userinfo:  # httpx has made a header of it, and aiohttp refuses to be given both
            request.url = request.url.copy_with(userinfo=b"")
        try:
            return await super().handle_async_request(request)
        except httpx.ConnectError as error:
            if isinstance(error.__cause__, aiohttp.ClientConnectorError):
                raise
            # The adapter also calls it a ConnectError when a server takes the request and then hangs up.
            raise httpx.ReadError("The connection was lost") from error
        except aiohttp.ClientError as error:
            raise httpx.RemoteProtocolError("The reply was not valid HTTP") from error


def json_object(text: str | bytes | bytearray) -> dict[str, Any]:
    """The JSON object in `text`, or an empty one if it holds anything else."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


async def read_reply(response: httpx.Response) -> dict[str, Any]:
    """The JSON object in a short body, or an empty one if the body is anything else or too long."""
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            return {}
    return json_object(body)


async def read_refusal(response: httpx.Response) -> dict[str, Any]:
    """Like `read_reply`, for when the status has already decided the matter: a slow or broken body is an empty one."""
    with suppress(httpx.HTTPError, TimeoutError):
        async with asyncio.timeout(REPLY_SECONDS):
            return await read_reply(response)
    return {}


def origin(url: str) -> str:
    """Names a server without the credentials that its URL may hold."""
    parsed = httpx.URL(url)
    return f"{parsed.scheme}://{parsed.netloc.decode()}"


def kind_of(error: Exception) -> str:
    """Tells a DNS failure from a bad certificate, say, without the error's text, which may quote a URL or a reply."""
    return type(error.__cause__ or error).__name__
