"""How the service is doing now. Only the queues and a few bounded windows are read, however long the history is."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from app.definitions.tasks.filters import TaskFilter
from app.definitions.tasks.store import TaskStore
from app.execution.heartbeats import Heartbeats
from app.kit.clock import now
from app.kit.identity.access import Scope, Visible
from app.kit.rollout import Rollout
from app.ops.diagnostics.stuck import Stuck, StuckTasks
from app.runs.models import State
from app.runs.storage.queue import QueueEntry
from app.runs.storage.store import RunStore

DISPATCH_OBJECTIVE_SECONDS = 30
LAG_OBJECTIVE_SECONDS = 60
FIRE_WINDOW = timedelta(minutes=2)
MOST_COUNTED = 1000
MOST_LOOKED_UP = 10  # runs, in the search for the one that has been due longest

Concern = Literal[
    "no_live_worker",
    "dispatch_late",
    "scheduler_late",
    "needs_review",
    "task_paused",
    "task_full",
    "needs_replay",
    "task_blocked",
    "task_unreadable",
]


@dataclass(frozen=True)
class HealthSnapshot:
    """Ages and the lag are in seconds."""

    unfinished: Counter[str]  # by state
    held: int  # queued, but kept back by a pause or the rollout mode
    dispatch_age: float
    approval_age: float
    needing_review: int
    scheduler_lag: float
    live_workers: int
    stuck: Stuck

    @property
    def concerns(self) -> list[Concern]:
        checks: dict[Concern, object] = {
            "no_live_worker": not self.live_workers,
            "dispatch_late": self.dispatch_age > DISPATCH_OBJECTIVE_SECONDS,
            "scheduler_late": self.scheduler_lag > LAG_OBJECTIVE_SECONDS,
            "needs_review": self.needing_review,
            "task_paused": self.stuck["failures"] or self.stuck["budget"],
            "task_full": self.stuck["full"],
            "needs_replay": self.stuck["needs_replay"],
            "task_blocked": self.stuck["blocked"],
            "task_unreadable": self.stuck["unreadable"],
        }
        return [concern for concern, found in checks.items() if found]


@dataclass(frozen=True)
class Monitor:
    tasks: TaskStore
    runs: RunStore
    stuck: StuckTasks
    heartbeats: Heartbeats
    rollout: Rollout

    async def snapshot(self, scope: Scope | None) -> HealthSnapshot:
        """With None, of the whole service."""
        runs, visible = self.runs, await self.tasks.visible(scope)
        entries, paused, reviews, fire_delay, overdue = await asyncio.gather(
            self._queues(visible),
            self.tasks.ids(TaskFilter(scope=scope, paused=True)),
            runs.inbox.reviews(visible, MOST_COUNTED),
            runs.counts.longest_fire_delay(visible, since=now() - FIRE_WINDOW),
            self.heartbeats.schedules_overdue(),
        )
        free = [
            entry
            for entry in entries
            if not entry.queued or (entry.task_id not in paused and self.rollout.dispatches(entry.workspace))
        ]
        unfinished = Counter(entry.state for entry in entries if not State(entry.state).finished)
        approvals = await runs.inbox.approvals(visible) if unfinished[State.WAITING_APPROVAL] else []
        return HealthSnapshot(
            unfinished=unfinished,
            held=len(entries) - len(free),
            dispatch_age=await self._dispatch_age(free),
            approval_age=_age(approval.requested_at for approval in approvals),
            needing_review=len(reviews),
            scheduler_lag=max(overdue, fire_delay),
            live_workers=await self.heartbeats.live_workers(),
            stuck=await self.stuck.of(scope),
        )

    async def _queues(self, visible: Visible | None) -> list[QueueEntry]:
        if visible is None:
            return await self.runs.queue.entries()
        own = await self.runs.queue.loads(workspaces=[visible.owner.lower()]) if visible.owner else []
        return await self.runs.queue.entries({*visible.task_ids, *(load.task_id for load in own)})

    async def _dispatch_age(self, entries: Sequence[QueueEntry]) -> float:
        """How long any run has had nothing to wait for but a worker."""
        due_since: list[datetime] = []
        for entry in _due(entries)[:MOST_LOOKED_UP]:
            if due_since and min(due_since) <= _earliest_start(entry):
                break  # neither this run nor a later one can have been due for longer
            tasks = self.tasks.search(TaskFilter(ids=[entry.task_id]))
            resumed = [task.resumed_at async for task in tasks if task.resumed_at]
            due_since.append(max(_earliest_start(entry), await self.runs.counts.last_wait_ended(entry), *resumed))
        return _age(due_since)


def _due(entries: Sequence[QueueEntry]) -> list[QueueEntry]:
    """The runs that could start now, the earliest first. A task with a run under way is not waiting for a worker."""
    busy, moment = {entry.task_id for entry in entries if not entry.queued}, now()
    firsts = {entry.partition: entry for entry in reversed(entries) if entry.task_id not in busy}
    return sorted((entry for entry in firsts.values() if _earliest_start(entry) <= moment), key=_earliest_start)


def _earliest_start(entry: QueueEntry) -> datetime:
    return max(entry.queued_at, entry.not_before or entry.queued_at)


def _age(moments: Iterable[datetime]) -> float:
    moment = now()
    return (moment - min([moment, *moments])).total_seconds()
