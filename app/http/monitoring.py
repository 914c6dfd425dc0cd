"""`/metrics`, and the probes of a worker."""

from collections.abc import Awaitable, Callable

from fastapi import APIRouter, FastAPI, Response
from fastapi.responses import PlainTextResponse

from app.http.problems import explain_failures
from app.kit.errors import Unavailable

Source = Callable[[], Awaitable[bytes]]

TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


def metrics_router(*sources: Source) -> APIRouter:
    router = APIRouter(tags=["service"])

    @router.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """For Prometheus. It takes no identity, and is never served on PUBLIC_PORT."""
        return Response(b"".join([await source() for source in sources]), media_type=TEXT_FORMAT)

    return router


def create_metrics_application(*routers: APIRouter) -> FastAPI:
    """For a scraper, which must not be let near a port that trusts identity headers."""
    application = FastAPI(openapi_url=None)
    explain_failures(application)
    for router in routers:
        application.include_router(router)
    return application


class WorkerProbes:
    def __init__(self) -> None:
        self.check: Callable[[], Awaitable[None]] | None = None  # raises unless the worker is ready
        self.router = APIRouter()
        self.router.add_api_route("/health", self._health)
        self.router.add_api_route("/ready", self._ready)

    async def _health(self) -> dict[str, str]:
        return {"status": "ok"}

    async def _ready(self) -> dict[str, str]:
        if self.check is None:
            raise Unavailable("The worker is starting, or waiting for Temporal.")
        await self.check()
        return {"status": "ready"}
