"""Telling workflows of new runs with as few signals as will do."""

import asyncio
from contextlib import suppress

import structlog
from cachetools import TTLCache
from pymongo.errors import PyMongoError

from app.concurrency.background import Background
from app.orchestration.task_workflows import TaskWorkflows
from app.orchestration.temporal import TEMPORAL_OUTAGE
from app.runs.models import Run
from app.runs.store import IN_LINE, RunStore

log = structlog.get_logger()

BURST_SECONDS = 1.0  # runs that follow each other more closely than this share signals
PAUSE_PER_BUSY_LANE = 0.006  # between checks, so that they take the same small share of MongoDB in any burst
REFRESH_SECONDS = 5.0  # how long the queue that a workflow shows may trail a burst


class Waker:
    """A lone run is signalled at once. In a burst, a run needs no signal while the one before it is still in line,
    because the workflow reads the line again after every turn. Lost signals are the reconciler's to repeat.
    """

    def __init__(self, workflows: TaskWorkflows, runs: RunStore, background: Background) -> None:
        self._workflows = workflows
        self._runs = runs
        self._background = background
        self._latest: TTLCache[str, str] = TTLCache(maxsize=10_000, ttl=BURST_SECONDS)  # lane: run id
        self._unchecked: dict[str, tuple[str, str]] = {}  # lane: the run that later ones rely on, and its task
        self._checking = False
        self._again: dict[str, bool] = {}  # for each task that is being signalled
        self._refreshing: set[str] = set()

    def announce(self, run: Run) -> None:
        before, self._latest[run.lane] = self._latest.get(run.lane), run.run_id
        if before is None:
            self.wake(run.task_id, run.run_id)
            return
        self._unchecked.setdefault(run.lane, (before, run.task_id))
        if not self._checking:
            self._checking = True
            self._background.start(self._check())

    def wake(self, task_id: str, new_run_id: str | None = None) -> None:
        if task_id in self._again:
            self._again[task_id] = True
        else:
            self._again[task_id] = False
            self._background.start(self._signal(task_id, new_run_id))

    async def _check(self) -> None:
        while self._unchecked:
            relied_on, self._unchecked = dict(self._unchecked.values()), {}
            in_line: set[str] = set()
            with suppress(PyMongoError):  # when in doubt, signal
                in_line = await self._runs.existing(relied_on, IN_LINE)
            for run_id, task_id in relied_on.items():
                if run_id not in in_line:
                    self.wake(task_id)
                elif task_id not in self._refreshing:
                    self._refreshing.add(task_id)
                    self._background.start(self._refresh(task_id))
            await asyncio.sleep(min(PAUSE_PER_BUSY_LANE * len(in_line), BURST_SECONDS))
        self._checking = False

    async def _refresh(self, task_id: str) -> None:
        await asyncio.sleep(REFRESH_SECONDS)
        self._refreshing.remove(task_id)
        self.wake(task_id)

    async def _signal(self, task_id: str, new_run_id: str | None) -> None:
        """One at a time for each task; all that is asked meanwhile becomes one more."""
        try:
            await (self._workflows.announce(task_id, new_run_id) if new_run_id else self._workflows.wake(task_id))
            while self._again[task_id]:
                self._again[task_id] = False
                await self._workflows.wake(task_id)
        except TEMPORAL_OUTAGE as error:
            log.warning("signal_left_to_reconciler", task_id=task_id, error=type(error).__name__)
        finally:
            del self._again[task_id]
