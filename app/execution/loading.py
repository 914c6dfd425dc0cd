"""Reading a dispatch's run and its task. In a backlog, many dispatches share the queries."""

import asyncio
from collections.abc import Sequence, Sized
from typing import cast

from app.definitions.tasks.models import Task
from app.definitions.tasks.store import TaskStore
from app.kit.concurrency.batching import Batcher
from app.runs.models import Run
from app.runs.storage.store import RunStore
from workflows.messages import Dispatch

PAUSE_PER_DISPATCH = 0.003
LONGEST_PAUSE_SECONDS = 0.1

Loaded = tuple[Run, Task] | None


class Loader:
    """With many dispatches `under_way`, it pauses between batches. They would only wait for each other's writes."""

    def __init__(self, tasks: TaskStore, runs: RunStore, under_way: Sized) -> None:
        self._tasks = tasks
        self._runs = runs
        self._batches = Batcher(
            self._load_all, pause_seconds=lambda: min(PAUSE_PER_DISPATCH * len(under_way), LONGEST_PAUSE_SECONDS)
        )

    async def load(self, dispatch: Dispatch) -> Loaded:
        """Both as they are after this was called. None if either is gone, or it is not the run's turn."""
        return await self._batches.submit(dispatch)

    async def _load_all(self, dispatches: list[Dispatch]) -> Sequence[Loaded | Exception]:
        loaded = await asyncio.gather(*map(self._load, dispatches), return_exceptions=True)
        return cast(Sequence[Loaded | Exception], loaded)

    async def _load(self, dispatch: Dispatch) -> Loaded:
        # A signal can be late or lost, so a run that is dispatched on a signal's word must really be the first.
        reading = self._runs.queue.first(dispatch.task_id) if dispatch.check_order else self._runs.find(dispatch.run_id)
        run, task = await asyncio.gather(reading, self._tasks.find(dispatch.task_id))
        return (run, task) if run and task and run.run_id == dispatch.run_id else None
