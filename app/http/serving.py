"""Running HTTP servers, and stopping when told to."""

import asyncio
import os
import signal
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from typing import cast

import uvicorn
from starlette.types import ASGIApp

from app.http.uploads import BoundedProtocol, Uploads
from app.kit.errors import CannotStart

REQUEST_DRAIN_SECONDS = 15


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """A process can have several servers, so signals are its own to handle."""
        yield


@asynccontextmanager
async def serving(
    application: ASGIApp, host: str, port: int, setting: str, uploads: Uploads | None = None
) -> AsyncIterator[None]:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048, dualstack_ipv6=host == "::")
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise CannotStart(f"HOST and {setting}: cannot listen on {host}:{port}: {cause}") from None
    config = uvicorn.Config(
        application,
        http=cast(type[asyncio.Protocol], partial(BoundedProtocol, uploads or Uploads())),
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,  # TRUSTED_PROXIES judges the socket's peer, which X-Forwarded-For must not replace
        timeout_keep_alive=75,  # longer than a load balancer's idle time, so that it never uses a closed connection
        timeout_graceful_shutdown=REQUEST_DRAIN_SECONDS,
    )
    server = _Server(config)
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await running


class Stopping(asyncio.Event):
    """Set once the process is to stop, which also ends the replies that would stream on."""


def stop_signal() -> Stopping:
    stop = Stopping()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop
