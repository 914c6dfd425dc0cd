"""A real HTTP server inside the test's own event loop."""

import asyncio
import socket
from contextlib import asynccontextmanager, nullcontext

import uvicorn


class _Server(uvicorn.Server):
    def __init__(self, config):
        super().__init__(config)
        self.leaving = asyncio.Event()

    def capture_signals(self):
        return nullcontext()  # signals belong to the test runner

    async def main_loop(self):
        """Uvicorn's own notices `should_exit` up to a tenth of a second late, which hundreds of tests would wait."""
        ticking = asyncio.create_task(super().main_loop())
        try:
            await self.leaving.wait()
        finally:
            ticking.cancel()


@asynccontextmanager
async def serve(app, *, port=0, **options):
    """Serve an ASGI app on loopback and yield its URL. Leaving cuts off whatever is still streaming.

    Give `port` to bring a server back at its old address. `options` go to `uvicorn.Config`.
    """
    server = _Server(uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=1, **options))
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            while not server.started:
                if (await asyncio.wait([serving], timeout=0.005))[0]:
                    raise RuntimeError("The server did not start")
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            server.leaving.set()
            for connection in list(server.server_state.connections):
                connection.transport.close()
            await serving


@asynccontextmanager
async def nobody_listening():
    """Yield a loopback URL that refuses connections. The port is held, so no other server can take it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
