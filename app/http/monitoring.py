"""`/metrics`, and the probes of the API and of a worker."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Literal

from fastapi import APIRouter, FastAPI, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel

from app.http.dependencies import Part
from app.http.problems import PROBLEMS, explain_failures
from app.kit.errors import Unavailable
from app.kit.settings import Settings
from app.kit.storage.mongo import Database, promptly
from app.ops.diagnostics.gauges import TaskCount

Source = Callable[[], Awaitable[bytes]]

TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"

api_probes = APIRouter(tags=["service"])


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


class Liveness(BaseModel):
    status: Literal["ok"] = "ok"
    scheduler: int
    jobs: int


@api_probes.get("/")
async def about() -> dict[str, str]:
    return {"service": "autonomous-agents", "version": version("autonomous-agents"), "docs": "/docs"}


@api_probes.get("/health")
async def health(settings: Part[Settings], task_count: Part[TaskCount]) -> Liveness:
    """The process is alive. This asks nothing of any other server."""
    return Liveness(scheduler=int(settings.scheduling_enabled), jobs=task_count.scheduled_tasks)


@api_probes.get("/ready", responses=PROBLEMS)
async def ready(database: Part[Database]) -> dict[str, str]:
    """Deliveries can be accepted, which takes MongoDB and nothing else."""
    await promptly(database.ping())
    return {"status": "ready"}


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
