"""The HTTP client for agents and their token service, and what its errors prove."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import cast
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx
from aiohttp.http import HttpProcessingError
from httpx_aiohttp.transport import AiohttpResponseStream, AiohttpTransport

from app.kit.ports import LOOPBACK_HOSTS

# A request sent just as the server closes an idle connection cannot be told from one that the agent began to work on,
# and would need review. So we always close first: uvicorn waits 5 s.
KEEP_ALIVE_SECONDS = 2.0

HEADERS = {
    "Accept-Encoding": "identity",  # compression holds a stream back, and hides its size
    "User-Agent": f"python-httpx/{httpx.__version__}",
}
FITS_A_HEADER = re.compile(r"[!-~]+")
THROUGH_PROXY = "through_proxy"
"""The extension by which a request asks for HTTPS_PROXY, HTTP_PROXY and NO_PROXY to apply."""

NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)
"""Raised before any response, these prove that the server did not get the request."""


def agent_http_client() -> httpx.AsyncClient:
    """One for each process. It has no limit on connections, since the limits on runs are enforced before a call."""
    limits = httpx.Limits(max_connections=None, keepalive_expiry=KEEP_ALIVE_SECONDS)
    return _Client(transport=_Router(limits), headers=HEADERS)


class _Client(httpx.AsyncClient):
    @property  # type: ignore[misc]
    def cookies(self) -> httpx.Cookies:
        return _NoCookies()


class _NoCookies(httpx.Cookies):
    def extract_cookies(self, response: httpx.Response) -> None:
        """Owners share the client, so it keeps none. A jar that refused them would still parse every response."""


class _Router(httpx.AsyncBaseTransport):
    """Dynamic Agents and Keycloak are in the cluster and need no proxy. A hosted agent may be reached only by one."""

    def __init__(self, limits: httpx.Limits) -> None:
        self._limits = limits
        self._by_proxy: dict[str | None, _Transport] = {None: _Transport(limits=limits)}
        self._proxy_by_origin: dict[str, str | None] = {}  # finding one reads the whole environment

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        proxy = self._proxy_for(request.url) if request.extensions.get(THROUGH_PROXY) else None
        if proxy and proxy not in self._by_proxy:
            self._by_proxy[proxy] = _Transport(limits=self._limits, proxy=httpx.Proxy(proxy))
        return await self._by_proxy[proxy].handle_async_request(request)

    def _proxy_for(self, url: httpx.URL) -> str | None:
        if (server := origin(url)) not in self._proxy_by_origin:
            self._proxy_by_origin[server] = proxy_for(url)
        return self._proxy_by_origin[server]

    async def aclose(self) -> None:
        for transport in self._by_proxy.values():
            await transport.aclose()


def proxy_for(url: httpx.URL) -> str | None:
    proxy = getproxies().get(url.scheme)
    if not proxy or url.host in LOOPBACK_HOSTS or proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


class _Transport(AiohttpTransport):
    """aiohttp, held to httpx's errors and timeouts.

    httpx's own pool scans every connection for each request, and takes two to three times the CPU at best.
    """

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if request.url.userinfo:  # httpx has made a header of it, and aiohttp refuses to be given both
            request.url = request.url.copy_with(userinfo=b"")
        timeout = httpx.Timeout(**request.extensions["timeout"])
        # aiohttp has no timeout for writing, and starts the one for reading only once all is written.
        async with _httpx_errors(timeout.read and timeout.read + (timeout.connect or 0)):
            response = await super().handle_async_request(request)
        response.stream = _Body(cast(AiohttpResponseStream, response.stream), timeout.read)
        return response


@dataclass
class _Body(httpx.AsyncByteStream):
    stream: AiohttpResponseStream
    silence_seconds: float | None  # after a malformed chunk, aiohttp drops its read timeout and waits for ever

    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunks = aiter(self.stream)
        try:
            while chunk := await self._next(chunks):
                yield chunk
        except httpx.HTTPError:
            # aiohttp reports a break ahead of the bytes that came before it, and has no public way to get them.
            yield self.stream._aiohttp_response.content._read_nowait(-1)
            raise

    async def _next(self, chunks: AsyncIterator[bytes]) -> bytes:
        async with _httpx_errors(self.silence_seconds):
            return await anext(chunks, b"")

    async def aclose(self) -> None:
        await self.stream.aclose()


@asynccontextmanager
async def _httpx_errors(timeout_seconds: float | None) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(timeout_seconds):
            yield
    except TimeoutError as error:
        raise httpx.ReadTimeout("The server did not answer") from error
    except httpx.ConnectError as error:
        if isinstance(error.__cause__, aiohttp.ClientConnectorError):
            raise
        # The adapter also calls it a ConnectError when a server takes the request and then hangs up.
        raise httpx.ReadError("The connection was lost") from error
    except (aiohttp.ClientError, HttpProcessingError) as error:
        raise httpx.RemoteProtocolError("The reply was not valid HTTP") from error


def origin(url: str | httpx.URL) -> str:
    """Names a server without the credentials that its URL may hold."""
    parsed = httpx.URL(url)
    return f"{parsed.scheme}://{parsed.netloc.decode()}"


def kind_of(error: Exception) -> str:
    """Tells a DNS failure from a bad certificate, say, without the error's text, which may quote a URL or a reply."""
    return type(error.__cause__ or error).__name__
