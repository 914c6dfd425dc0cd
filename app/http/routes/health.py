"""Probes."""

from importlib.metadata import version

from fastapi import APIRouter

from app.http.parts import Part
from app.http.routing import PROBLEMS
from app.http.schemas.service import Liveness
from app.kit.settings import Settings
from app.kit.storage.mongo import Database, promptly
from app.ops.diagnostics.gauges import TaskCount

router = APIRouter(tags=["service"])


@router.get("/")
async def about() -> dict[str, str]:
    return {"service": "autonomous-agents", "version": version("autonomous-agents"), "docs": "/docs"}


@router.get("/health")
async def health(settings: Part[Settings], task_count: Part[TaskCount]) -> Liveness:
    """The process is alive. This asks nothing of any other server."""
    return Liveness(scheduler=int(settings.scheduling_enabled), jobs=task_count.scheduled_tasks)


@router.get("/ready", responses=PROBLEMS)
async def ready(database: Part[Database]) -> dict[str, str]:
    """Deliveries can be accepted, which takes MongoDB and nothing else."""
    await promptly(database.ping())
    return {"status": "ready"}
