"""The whole service in numbers. Every API replica reports the same, so take the `max` of a gauge."""

import asyncio
from dataclasses import dataclass

import structlog
from cachetools import TTLCache
from prometheus_client import CollectorRegistry, Gauge, generate_latest
from pymongo.errors import PyMongoError

from app.definitions.tasks.filters import TaskFilter
from app.definitions.tasks.store import TaskStore
from app.kit.concurrency.batching import SingleFlight
from app.ops.diagnostics.monitor import HealthSnapshot, Monitor
from app.runs.models import State

log = structlog.get_logger()

CACHE_SECONDS = 2
TIMEOUT_SECONDS = 7  # Prometheus gives a scrape ten
MOST_NAMED = 20  # tasks for each cause, since each is a series of its own


class Gauges:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._latest: TTLCache[None, bytes] = TTLCache(maxsize=1, ttl=CACHE_SECONDS)
        self._readings: SingleFlight[None, bytes] = SingleFlight()

    async def exposition(self) -> bytes:
        return self._latest.get(None) or await self._readings.run(None, self._read)

    async def _read(self) -> bytes:
        """Nothing without MongoDB: a missing gauge raises an alert, where a stale one would hide the outage."""
        try:
            snapshot = await asyncio.wait_for(self._monitor.snapshot(None), TIMEOUT_SECONDS)
        except (PyMongoError, TimeoutError) as error:
            log.warning("gauges_unavailable", error=type(error).__name__)
            return b""
        text = self._latest[None] = _exposition(snapshot)
        return text


def _exposition(snapshot: HealthSnapshot) -> bytes:
    registry = CollectorRegistry()

    def gauge(name: str, description: str, *labels: str) -> Gauge:
        return Gauge(name, description, labels, namespace="autonomous", registry=registry)

    gauge("runs_held", "Queued runs that a pause or the rollout mode keeps back.").set(snapshot.held)
    gauge("runs_needing_review", "Runs that wait to be resumed or dismissed.").set(snapshot.needing_review)
    gauge("dispatch_age_seconds", "The longest that a due run has waited to start.").set(snapshot.dispatch_age)
    gauge("approval_age_seconds", "The longest that an approval has been pending.").set(snapshot.approval_age)
    gauge("scheduler_lag_seconds", "How late Schedules are firing.").set(snapshot.scheduler_lag)
    gauge("live_workers", "Workers that reach Temporal and MongoDB and take new runs.").set(snapshot.live_workers)

    unfinished = gauge("runs_in_line", "Unfinished runs.", "state")
    for state in State:
        if not state.finished:
            unfinished.labels(state).set(snapshot.unfinished[state])

    stuck = gauge("stuck_tasks", "Tasks that do no work, or turn work away, unasked.", "cause")
    named = gauge("stuck_task_info", f"The first {MOST_NAMED} of them for each cause.", "cause", "task_id")
    for cause, ids in snapshot.stuck.items():
        stuck.labels(cause).set(len(ids))
        for task_id in ids[:MOST_NAMED]:
            named.labels(cause, task_id).set(1)
    return generate_latest(registry)


@dataclass
class TaskCount:
    """What `/health` reports. It is taken in the background, so that the probe never waits for MongoDB."""

    tasks: TaskStore
    scheduled_tasks: int = 0

    async def take(self) -> None:
        self.scheduled_tasks = len(await self.tasks.ids(TaskFilter(trigger_types=["cron", "interval"], enabled=True)))
