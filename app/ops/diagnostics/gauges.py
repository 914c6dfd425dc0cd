"""The state of the whole service as metrics. Every API replica reports the same, so take their `max`."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass

import structlog
from cachetools import TTLCache
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from pymongo.errors import PyMongoError

from app.execution.heartbeats import Heartbeats
from app.kit.concurrency.single_flight import SingleFlight
from app.ops.diagnostics.progress import Progress, Standing
from app.ops.diagnostics.stuck import Stuck
from app.runs.models import State

log = structlog.get_logger()

CACHE_SECONDS = 2
PATIENCE_SECONDS = 7  # Prometheus gives a scrape ten
MOST_NAMED = 20  # tasks for each cause, since each is a series of its own


def _stuck_tasks(stuck: Stuck) -> Iterator[GaugeMetricFamily]:
    counts = GaugeMetricFamily(
        "autonomous_stuck_tasks", "Tasks that do no work, or turn work away, unasked.", labels=["cause"]
    )
    names = GaugeMetricFamily(
        "autonomous_stuck_task_info", f"The first {MOST_NAMED} of them for each cause.", labels=["cause", "task_id"]
    )
    for cause, ids in stuck.items():
        counts.add_metric([cause], len(ids))
        for task_id in ids[:MOST_NAMED]:
            names.add_metric([cause, task_id], 1)
    yield from (counts, names)


@dataclass(frozen=True)
class _Reading(Collector):
    standing: Standing
    live_workers: int
    schedules_overdue: float

    def collect(self) -> Iterator[GaugeMetricFamily]:
        standing = self.standing
        in_line = GaugeMetricFamily("autonomous_runs_in_line", "Unfinished runs.", labels=["state"])
        for state in State:
            if not state.finished:
                in_line.add_metric([state], standing.in_line[state])
        yield in_line
        yield from _stuck_tasks(standing.stuck)
        lag = max(self.schedules_overdue, standing.fire_delay)
        for name, description, value in (
            ("runs_held", "Queued runs that a pause or the rollout mode keeps back.", standing.held),
            ("runs_needing_review", "Runs that wait to be resumed or dismissed.", standing.needing_review),
            ("dispatch_age_seconds", "The longest that a run's turn has waited to start.", standing.dispatch_age),
            ("approval_age_seconds", "The longest that an approval has been pending.", standing.approval_age),
            ("scheduler_lag_seconds", "How late Schedules are firing.", lag),
            ("live_workers", "Workers that reach Temporal and MongoDB and take new runs.", self.live_workers),
        ):
            yield GaugeMetricFamily(f"autonomous_{name}", description, value)


class Gauges:
    def __init__(self, progress: Progress, heartbeats: Heartbeats) -> None:
        self._progress = progress
        self._heartbeats = heartbeats
        self._latest: TTLCache[None, bytes] = TTLCache(maxsize=1, ttl=CACHE_SECONDS)
        self._readings: SingleFlight[None, bytes] = SingleFlight()

    async def exposition(self) -> bytes:
        return self._latest.get(None) or await self._readings.run(None, self._read)

    async def _read(self) -> bytes:
        """Nothing without MongoDB: a missing gauge raises an alert, where a stale one would hide the outage."""
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                standing, workers, overdue = await asyncio.gather(
                    self._progress.standing(), self._heartbeats.live_workers(), self._heartbeats.schedules_overdue()
                )
        except (PyMongoError, TimeoutError) as error:
            log.warning("gauges_unavailable", error=type(error).__name__)
            return b""
        text = self._latest[None] = generate_latest(_Reading(standing, workers, overdue))
        return text
