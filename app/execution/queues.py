"""A task's line: its unfinished runs, in the order of their admission."""

import asyncio
from collections.abc import Sequence
from datetime import datetime

from cachetools import TTLCache

from app.definitions.tasks.documents import UnreadableTask
from app.definitions.tasks.models import Task
from app.definitions.tasks.store import TaskStore
from app.definitions.tasks.triggers import CronTrigger, EventTrigger, IntervalTrigger, WebhookTrigger
from app.execution.safeguards.trials import lets_through, seconds_to_trial
from app.kit.clock import now
from app.kit.concurrency.batching import Batcher
from app.kit.rollout import Rollout
from app.runs.models import State
from app.runs.partitions import contenders
from app.runs.storage.queue import QueueEntry
from app.runs.storage.store import RunStore
from workflows.messages import QueueSnapshot

SHORT_QUEUE = 32
UNREADABLE_SECONDS = 30  # until the next look, which may fall to a worker of a release that can read the task


def due_runs(entries: Sequence[QueueEntry], moment: datetime, *, paused: bool) -> tuple[list[str], float | None]:
    """The first run of each lane that is due, and the seconds until the next of the other firsts is.

    A run that is not queued keeps its lane, and is seen through even while the task is paused.
    """
    active = [entry for entry in entries if not entry.queued]
    active.sort(key=lambda entry: entry.state != State.RUNNING)  # a new workflow must count the open calls first
    firsts: dict[str, QueueEntry] = {}
    for entry in active if paused else [*active, *entries]:
        firsts.setdefault(entry.partition, entry)
    waits = {each.run_id: ((each.not_before or moment) - moment).total_seconds() for each in firsts.values()}
    due = [run_id for run_id, wait in waits.items() if wait <= 0]
    return due, min((wait for wait in waits.values() if wait > 0), default=None)


def _trigger_in_words(task: Task) -> str:
    match task.trigger:
        case CronTrigger(schedule=expression, timezone=zone):
            return f"cron {expression} ({zone})"
        case IntervalTrigger(period=period):
            return f"every {period}"
        case EventTrigger(event_type=event_type):
            return f"event {event_type}"
        case WebhookTrigger(provider=provider):
            return f"webhook from {provider}"
    return task.trigger.type


class Queues:
    def __init__(self, tasks: TaskStore, runs: RunStore, rollout: Rollout) -> None:
        self._queue = runs.queue
        self._tasks = tasks
        self._rollout = rollout
        self._whole_lines = Batcher(self._read_whole)
        self._long: TTLCache[str, int] = TTLCache(maxsize=10_000, ttl=2)  # task id: length

    async def read(self, task_id: str, *, after_turn: bool = False) -> QueueSnapshot:
        """A turn has just read the task, and the length of a long line need not be counted for every turn."""
        length = self._long.get(task_id) if after_turn else None
        try:
            task, entries = await asyncio.gather(
                self._tasks.recent(task_id) if after_turn else self._tasks.find(task_id),
                self._queue.entries([task_id], SHORT_QUEUE) if length else self._whole_lines.submit(task_id),
            )
        except UnreadableTask:
            return QueueSnapshot(name=task_id, trigger="unreadable", enabled=False, wait_seconds=UNREADABLE_SECONDS)
        if task is None:
            await self._queue.delete(task_id)  # admitted by a replica that had not yet heard
            return QueueSnapshot(deleted=True)
        if length and len(entries) < SHORT_QUEUE:
            length = None
        elif len(entries) > SHORT_QUEUE and not task.concurrency:
            self._long[task_id] = len(entries)
        held = bool(entries) and not self._rollout.dispatches(task.workspace)
        eligible = [] if self._rollout.shadow else contenders(task, entries)
        due, wait = due_runs(eligible, now(), paused=held or task.holds(begun=True))
        if task.holds(begun=False):
            begun = {entry.run_id for entry in eligible if entry.begun or not entry.queued}
            due = [run_id for run_id in due if lets_through(task, run_id, now(), begun=run_id in begun)]
        rechecks = (self._rollout.recheck_seconds if held else None, seconds_to_trial(task, now()) if entries else None)
        wait = min(filter(None, [wait, *rechecks]), default=None)
        return QueueSnapshot(
            name=task.name[:200],
            trigger=_trigger_in_words(task),
            enabled=task.enabled,
            paused=task.paused is not None,
            length=length or len(entries),
            width=task.concurrency_limit,
            due=due[: task.concurrency_limit],
            wait_seconds=wait,
        )

    async def undispatched(self) -> dict[str, str]:
        """The task of each run that leads its lane but that nobody is taking, by a name for that turn.

        A run in another lane may yet hold it up, so the name changes with the first in its line as with its version.
        """
        entries = await self._queue.entries()
        firsts = {each.task_id: each.run_id for each in reversed(entries)}
        due = set(due_runs(entries, now(), paused=False)[0])
        return {
            f"{each.version} {firsts[each.task_id]}": each.task_id
            for each in entries
            if each.run_id in due and each.state != State.RUNNING
        }

    async def _read_whole(self, task_ids: list[str]) -> list[list[QueueEntry]]:
        lines: dict[str, list[QueueEntry]] = {task_id: [] for task_id in task_ids}
        for entry in await self._queue.entries(lines):
            lines[entry.task_id].append(entry)
        return [lines[task_id] for task_id in task_ids]
