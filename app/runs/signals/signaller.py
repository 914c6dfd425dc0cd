"""Telling workflows of new runs with as few signals as will do."""

import asyncio
from contextlib import suppress
from time import monotonic

import structlog
from cachetools import TTLCache
from pymongo.errors import PyMongoError

from app.kit.concurrency.background import Background, OnDemand
from app.kit.temporal import TEMPORAL_OUTAGE
from app.runs.models import Run
from app.runs.signals.task_workflows import TaskWorkflows
from app.runs.storage.store import RunStore

log = structlog.get_logger()

BURST_SECONDS = 1.0  # a run that follows another this closely probably finds it still in the queue
BACKLOG_SECONDS = 60.0  # and so does any run for this long, once one has had to wait
PAUSE_PER_BUSY_PARTITION = 0.006  # between checks, so that they take the same small share of MongoDB in any burst
BATCH_SECONDS = 5.0  # how long the runs that join a backlog are gathered into one signal
PAUSE_PER_BATCH = 0.25  # so that many tasks' batches leave Temporal time for the runs


class Signaller:
    """A lone run is sent at once. One that has another ahead of it can wait for a batch, because the workflow reads
    the queue after every dispatch. The reconciler makes up for a signal that is lost.
    """

    def __init__(self, workflows: TaskWorkflows, runs: RunStore, background: Background) -> None:
        self._workflows = workflows
        self._runs = runs
        self._background = background
        self._latest: TTLCache[str, tuple[str, float]] = TTLCache(10_000, BACKLOG_SECONDS)  # partition: run id, when
        self._backlogged: TTLCache[str, None] = TTLCache(10_000, BACKLOG_SECONDS)  # task ids
        self._unchecked: dict[str, tuple[str, str]] = {}  # partition: task id, and the run that may still be ahead
        self._unsent: dict[str, list[str]] = {}  # task id: run ids, of which a refresh has none
        self._sending: dict[str, bool] = {}  # task id: whether to send again afterwards
        self._checks = OnDemand(self._check_partitions, background)
        self._batches = OnDemand(self._send_batches, background)

    def deliver(self, run: Run) -> None:
        self._unsent.setdefault(run.task_id, []).append(run.run_id)
        partition = run.scheduling.partition
        ahead, when = self._latest.get(partition, (None, 0.0))
        self._latest[partition] = run.run_id, monotonic()
        if ahead and (monotonic() - when < BURST_SECONDS or run.task_id in self._backlogged):
            self._unchecked.setdefault(partition, (run.task_id, ahead))
            self._checks.ensure()
        else:
            self._send_now(run.task_id, probably_idle=True)

    def refresh(self, task_id: str) -> None:
        self._unsent.setdefault(task_id, [])
        self._send_now(task_id)

    async def _check_partitions(self) -> None:
        while self._unchecked:
            unchecked, self._unchecked = self._unchecked.values(), {}
            in_queue: set[str] = set()
            with suppress(PyMongoError):  # when in doubt, signal
                in_queue = await self._runs.existing([ahead for _, ahead in unchecked], in_queue=True)
            for task_id, ahead in unchecked:
                if ahead in in_queue:
                    self._backlogged[task_id] = None
                    self._batches.ensure()
                else:
                    self._backlogged.pop(task_id, None)
                    self._send_now(task_id, probably_idle=True)
            await asyncio.sleep(min(PAUSE_PER_BUSY_PARTITION * len(in_queue), BURST_SECONDS))

    async def _send_batches(self) -> None:
        while self._unsent:
            await asyncio.sleep(BATCH_SECONDS)
            for task_id in list(self._unsent):
                self._send_now(task_id)
                await asyncio.sleep(PAUSE_PER_BATCH)

    def _send_now(self, task_id: str, *, probably_idle: bool = False) -> None:
        """One message at a time for each task. All that is asked for meanwhile becomes one more."""
        busy = self._sending[task_id] = task_id in self._sending
        if not busy:
            self._background.start(self._send(task_id, probably_idle))

    async def _send(self, task_id: str, probably_idle: bool) -> None:
        try:
            while (run_ids := self._unsent.pop(task_id, None)) is not None:
                self._sending[task_id] = False
                await self._send_one(task_id, run_ids, probably_idle)
                if not self._sending[task_id]:
                    return
                probably_idle = False
        finally:
            del self._sending[task_id]

    async def _send_one(self, task_id: str, run_ids: list[str], probably_idle: bool) -> None:
        try:
            if not run_ids:
                await self._workflows.refresh(task_id)
            elif not (probably_idle and len(run_ids) == 1):
                await self._workflows.deliver(task_id, run_ids)
            elif not await self._workflows.deliver_first(task_id, run_ids):
                self._backlogged[task_id] = None
        except TEMPORAL_OUTAGE as error:
            log.warning("signal_left_to_reconciler", task_id=task_id, error=type(error).__name__)
