"""Probes."""

from importlib.metadata import version
from typing import Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel

from app.http.routing import PROBLEMS, CurrentServices
from app.kit.errors import Unavailable
from app.kit.storage.mongo import promptly
from app.kit.temporal import TEMPORAL_OUTAGE, check_namespace, lasting_cause

router = APIRouter(tags=["service"])
worker_router = APIRouter()


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    scheduler: int
    jobs: int


@router.get("/")
async def about() -> dict[str, str]:
    return {"service": "autonomous-agents", "version": version("autonomous-agents"), "docs": "/docs"}


@router.get("/health")
async def health(services: CurrentServices) -> Health:
    """The process is alive. This asks nothing of any other server."""
    return Health(scheduler=int(services.settings.scheduling_enabled), jobs=services.task_count.scheduled_tasks)


@router.get("/ready", responses=PROBLEMS)
async def ready(services: CurrentServices) -> dict[str, str]:
    """Deliveries can be accepted, which takes MongoDB and nothing else."""
    await promptly(services.database.ping())
    return {"status": "ready"}


@worker_router.get("/health")
async def worker_health() -> dict[str, str]:
    return {"status": "ok"}


@worker_router.get("/ready")
async def worker_ready(request: Request) -> dict[str, str]:
    if (services := request.app.state.services) is None:
        raise Unavailable("The worker is starting, or waiting for Temporal.")
    try:
        await check_namespace(services.temporal)
    except TEMPORAL_OUTAGE as error:
        raise Unavailable(lasting_cause(error, services.settings) or "Temporal is unavailable.") from None
    return await ready(services)
