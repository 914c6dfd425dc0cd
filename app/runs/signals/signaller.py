"""Telling workflows of new runs with as few signals as will do."""

import asyncio
from contextlib import suppress
from time import monotonic
from typing import NamedTuple

import structlog
from cachetools import TTLCache
from pymongo.errors import PyMongoError

from app.kit.concurrency.background import Background, OnDemand
from app.kit.temporal import TEMPORAL_OUTAGE
from app.runs.models import Run
from app.runs.signals.task_workflows import TaskWorkflows
from app.runs.storage.store import RunStore

log = structlog.get_logger()

BURST_SECONDS = 1.0  # a run that follows another more closely than this probably finds it still in line
BACKED_UP_SECONDS = 60.0  # and so does any run for this long, once one has had to wait
PAUSE_PER_BUSY_LANE = 0.006  # between checks, so that they take the same small share of MongoDB in any burst
REFRESH_SECONDS = 5.0  # how long the queue that a workflow shows may trail a burst
PAUSE_PER_REFRESH = 0.25  # and longer if there are many, since a refresh only serves the eye


class _Follower(NamedTuple):
    task_id: str
    run_id: str
    before: str  # the run ahead of it in its lane


class Signaller:
    """A lone run is announced at once. Another needs no word while the one before it is still in line, because the
    workflow reads the line again after every turn. Lost signals are the reconciler's to repeat.
    """

    def __init__(self, workflows: TaskWorkflows, runs: RunStore, background: Background) -> None:
        self._workflows = workflows
        self._runs = runs
        self._background = background
        self._latest: TTLCache[str, tuple[str, float]] = TTLCache(10_000, BACKED_UP_SECONDS)  # lane: run id, when
        self._backed_up: TTLCache[str, None] = TTLCache(10_000, BACKED_UP_SECONDS)  # task ids
        self._unchecked: dict[str, _Follower] = {}  # by lane, the first since the last check
        self._trailing: dict[str, None] = {}  # the tasks whose workflows have not heard of every run, oldest first
        self._again: dict[str, bool] = {}  # for each task that is being signalled
        self._check = OnDemand(self._check_lanes, background)
        self._refresh = OnDemand(self._refresh_trailing, background)

    def deliver(self, run: Run) -> None:
        before, when = self._latest.get(run.lane, (None, 0.0))
        self._latest[run.lane] = run.run_id, monotonic()
        if before and (monotonic() - when < BURST_SECONDS or run.task_id in self._backed_up):
            self._unchecked.setdefault(run.lane, _Follower(run.task_id, run.run_id, before))
            self._check.ensure()
        else:
            self.refresh(run.task_id, run.run_id)

    def refresh(self, task_id: str, new_run_id: str | None = None) -> None:
        if task_id in self._again:
            self._again[task_id] = True
        else:
            self._again[task_id] = False
            self._background.start(self._signal(task_id, new_run_id))

    async def _check_lanes(self) -> None:
        while self._unchecked:
            followers, self._unchecked = self._unchecked.values(), {}
            in_line: set[str] = set()
            with suppress(PyMongoError):  # when in doubt, signal
                in_line = await self._runs.existing([each.before for each in followers], in_queue=True)
            for task_id, run_id, before in followers:
                if before in in_line:
                    self._backed_up[task_id] = self._trailing[task_id] = None
                    self._refresh.ensure()
                else:
                    self._backed_up.pop(task_id, None)
                    self.refresh(task_id, run_id)
            await asyncio.sleep(min(PAUSE_PER_BUSY_LANE * len(in_line), BURST_SECONDS))

    async def _refresh_trailing(self) -> None:
        while self._trailing:
            await asyncio.sleep(REFRESH_SECONDS)
            for task_id in list(self._trailing):
                del self._trailing[task_id]
                self.refresh(task_id)
                await asyncio.sleep(PAUSE_PER_REFRESH)

    async def _signal(self, task_id: str, new_run_id: str | None) -> None:
        """One at a time for each task; all that is asked meanwhile becomes one more."""
        try:
            if new_run_id is None:
                await self._workflows.refresh(task_id)
            elif not await self._workflows.announce(task_id, new_run_id):
                self._backed_up[task_id] = None
            while self._again[task_id]:
                self._again[task_id] = False
                await self._workflows.refresh(task_id)
        except TEMPORAL_OUTAGE as error:
            log.warning("signal_left_to_reconciler", task_id=task_id, error=type(error).__name__)
        finally:
            del self._again[task_id]
