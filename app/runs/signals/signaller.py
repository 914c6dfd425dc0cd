"""Telling workflows of their runs, with as few signals as will do."""

import asyncio
from collections import deque
from contextlib import suppress
from time import monotonic
from typing import Any

import structlog
from cachetools import TTLCache
from pymongo.errors import PyMongoError

from app.kit.concurrency.background import Background, OnDemand
from app.kit.temporal import TEMPORAL_OUTAGE
from app.runs.models import Run
from app.runs.signals.task_workflows import TaskWorkflows
from app.runs.storage.store import RunStore
from workflows.messages import Signal

log = structlog.get_logger()

BURST_SECONDS = 1.0  # a run that follows another this closely probably finds it still in the queue
SMALL_BURST = 10  # more runs than this, in one burst or one queue, are a backlog
MEMORY_SECONDS = 60.0  # how long a task's latest run and its backlog are remembered
PAUSE_PER_BUSY_PARTITION = 0.006  # between checks, so that they take the same small share of MongoDB in any burst
SHORTEST_PAUSE = 0.1  # after a check that found a backlog
BATCH_SECONDS = 5.0  # how long the runs that join a backlog are gathered into one signal
PAUSE_PER_BATCH = 0.25  # so that many tasks' batches leave Temporal time for the runs


class Signaller:
    """Lone runs and small bursts are sent at once. In a backlog, a run that has another ahead of it waits for a batch.

    That delays no run, since the workflow reads the queue after every dispatch. The reconciler repeats a lost signal.
    """

    def __init__(self, workflows: TaskWorkflows, runs: RunStore, background: Background) -> None:
        self._workflows = workflows
        self._runs = runs
        self._background = background
        self._arrivals = deque([float("-inf")], maxlen=SMALL_BURST + 1)  # when the latest runs came, of any task
        self._latest: TTLCache[str, tuple[str, float]] = TTLCache(10_000, MEMORY_SECONDS)  # partition: run id, when
        self._queued: TTLCache[str, int] = TTLCache(10_000, MEMORY_SECONDS)  # task id: runs since it was last idle
        self._unchecked: dict[str, tuple[str, str, bool]] = {}  # partition: task id, the run ahead, whether ours is due
        self._unsent: dict[str, dict[Signal, list[str]]] = {}  # task id: run ids by signal
        self._sending: dict[str, bool] = {}  # task id: whether to send again afterwards
        self._writing: dict[str, asyncio.Future[Any]] = {}  # task id: the write of the run that is being sent early
        self._checks = OnDemand(self._check_partitions, background)
        self._batches = OnDemand(self._send_batches, background)

    def deliver(self, run: Run) -> None:
        task_id, partition, due = run.task_id, run.scheduling.partition, not run.scheduling.not_before
        self._add(task_id, Signal.DELIVERY, run.run_id)
        self._arrivals.append(moment := monotonic())
        ahead = self._probably_ahead(run)
        self._latest[partition] = run.run_id, moment
        backlog = self._queued.get(task_id, 0) >= SMALL_BURST
        large_burst = moment - self._arrivals[0] < BURST_SECONDS
        if ahead and (backlog or large_burst):
            self._unchecked.setdefault(partition, (task_id, ahead, due))
            self._checks.ensure()
        else:
            self._send_now(task_id, may_start=due)

    def deliver_early(self, run: Run, writing: asyncio.Future[Any]) -> bool:
        """Sends a run while it is being written, if its task is probably idle. Returns whether it did.

        Temporal takes longer to reach a worker than MongoDB takes to write. The worker's lease is a later write to the
        same document, so no agent is called for a run that is not on disk.
        """
        task_id = run.task_id
        busy = task_id in self._sending or task_id in self._unsent or self._probably_ahead(run)
        if busy or run.scheduling.not_before or run.scheduling.partition != task_id:
            return False
        self._writing[task_id] = writing
        self.deliver(run)
        return True

    def signal(self, task_id: str, signal: Signal, run_id: str) -> None:
        self._add(task_id, signal, run_id)
        self._send_now(task_id)

    def _probably_ahead(self, run: Run) -> str | None:
        """The id of the partition's latest run, if that may well be still in the queue."""
        ahead, when = self._latest.get(run.scheduling.partition, (None, 0.0))
        return ahead if run.task_id in self._queued or monotonic() - when < BURST_SECONDS else None

    def _add(self, task_id: str, signal: Signal, run_id: str) -> None:
        self._unsent.setdefault(task_id, {}).setdefault(signal, []).append(run_id)

    async def _check_partitions(self) -> None:
        while self._unchecked:
            unchecked, self._unchecked = self._unchecked.values(), {}
            in_queue: set[str] = set()
            with suppress(PyMongoError):  # when in doubt, signal
                in_queue = await self._runs.existing([ahead for _, ahead, _ in unchecked], in_queue=True)
            for task_id, ahead, due in unchecked:
                if ahead in in_queue:
                    self._queued[task_id] = SMALL_BURST
                    self._batches.ensure()
                else:
                    self._queued.pop(task_id, None)
                    self._send_now(task_id, may_start=due)
            if in_queue:
                await asyncio.sleep(min(SHORTEST_PAUSE + PAUSE_PER_BUSY_PARTITION * len(in_queue), BURST_SECONDS))

    async def _send_batches(self) -> None:
        while self._unsent:
            await asyncio.sleep(BATCH_SECONDS)
            for task_id in list(self._unsent):
                self._send_now(task_id)
                await asyncio.sleep(PAUSE_PER_BATCH)

    def _send_now(self, task_id: str, *, may_start: bool = False) -> None:
        """If the task has a message on its way, whatever is unsent follows as soon as that has arrived."""
        busy = self._sending[task_id] = task_id in self._sending
        if not busy:
            self._background.start(self._send(task_id, may_start))

    async def _send(self, task_id: str, may_start: bool) -> None:
        try:
            while unsent := self._unsent.pop(task_id, None):
                self._sending[task_id] = False
                for signal, run_ids in unsent.items():
                    await self._send_one(task_id, signal, run_ids, may_start)
                if not self._sending[task_id]:
                    return
                may_start = False
        finally:
            del self._sending[task_id]

    async def _send_one(self, task_id: str, signal: Signal, run_ids: list[str], may_start: bool) -> None:
        writing, dispatched = self._writing.pop(task_id, None), False
        try:
            if may_start and signal is Signal.DELIVERY and len(run_ids) == 1:
                dispatched = await self._workflows.deliver_to_idle(task_id, run_ids)
            else:
                await self._workflows.signal(task_id, signal, run_ids)
            if writing and not (dispatched and writing.done()):  # the queue may have been read without the run
                await asyncio.wait([writing])
                await self._workflows.signal(task_id, Signal.REFRESH, [])
        except TEMPORAL_OUTAGE as error:
            log.warning("signal_left_to_reconciler", task_id=task_id, error=type(error).__name__)
        if dispatched:
            self._queued.pop(task_id, None)
        elif signal is Signal.DELIVERY:
            self._queued[task_id] = self._queued.get(task_id, 0) + len(run_ids)
