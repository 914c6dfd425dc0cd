"""What a task's workflow is told of its queue: which runs are due, and what the others wait for."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import takewhile

from cachetools import TTLCache

from app.definitions.tasks.documents import UnreadableTask
from app.definitions.tasks.models import Task
from app.definitions.tasks.store import TaskStore
from app.definitions.tasks.triggers import CronTrigger, EventTrigger, IntervalTrigger, WebhookTrigger
from app.execution.safeguards.circuit_breaker import lets_through, seconds_to_trial
from app.kit.clock import now
from app.kit.concurrency.batching import Batcher
from app.kit.rollout import Rollout
from app.runs.machine.next_action import Action, next_action, waits_for
from app.runs.models import Run, State
from app.runs.storage.queue import QueueEntry
from app.runs.storage.store import RunStore
from workflows.messages import Dispatch, QueueSnapshot, Timer

SHORT_QUEUE = 32
LENGTH_SECONDS = 2  # for which the count of a long queue is reused
ORDER_SECONDS = 10  # for which the order of its first runs is
UNREADABLE = Timer(30, "unreadable task")  # the next read may fall to a worker of a release that can read it


def partition_heads(entries: Sequence[QueueEntry], *, paused: bool) -> list[QueueEntry]:
    """The first run of each partition. A run that has left `queued` stays first, and goes on during a pause."""
    active = [entry for entry in entries if not entry.queued]
    active.sort(key=lambda entry: entry.state != State.RUNNING)  # a new workflow must count the open calls first
    heads: dict[str, QueueEntry] = {}
    for entry in active if paused else [*active, *entries]:
        heads.setdefault(entry.partition, entry)
    return list(heads.values())


def next_in_backlog(queue: QueueSnapshot) -> Dispatch | None:
    """A call that is due, in a task that makes one at a time. The workflow has nothing to decide about it."""
    return queue.due[0] if queue.limit == 1 and queue.due and queue.due[0].action == Action.CALL_AGENT else None


def _seconds_to_wait(entry: QueueEntry, moment: datetime) -> float:
    return max(((entry.not_before or moment) - moment).total_seconds(), 0)


def _first_action(task: Task) -> str:
    return "start_playbook" if task.playbook else Action.CALL_AGENT


def _dispatch(task: Task, run_id: str, run: Run | None, moment: datetime) -> Dispatch:
    with suppress(Exception):  # a damaged run must reach the dispatcher, which ends it
        if run and (action := next_action(run, task, moment)):
            no_attempt = action in (Action.DEBOUNCE, Action.HAND_OVER, Action.WITHDRAW)
            return Dispatch(task.id, run_id, action, run.step + 1, 0 if no_attempt else run.attempt_number)
    return Dispatch(task.id, run_id, _first_action(task))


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
        self._whole_queues = Batcher(self._read_whole)
        self._long: TTLCache[str, int] = TTLCache(10_000, LENGTH_SECONDS)  # task id: length
        self._fronts: TTLCache[str, list[QueueEntry]] = TTLCache(1_000, ORDER_SECONDS)  # by task id

    async def read(self, task_id: str, *, after_dispatch: bool = False, ended: str | None = None) -> QueueSnapshot:
        """After a dispatch it reuses the task that was just read, and a recent count of a long queue.

        If the run that `ended` was the first in a recent read, that read may also name the next in a backlog.
        """
        try:
            if ended and (known := await self._without(task_id, ended)) and next_in_backlog(known):
                return known
            return await self._read(task_id, after_dispatch)
        except UnreadableTask:
            return QueueSnapshot(name=task_id, trigger="unreadable", enabled=False, timer=UNREADABLE)

    async def _without(self, task_id: str, ended: str) -> QueueSnapshot | None:
        """A run joins a queue only at the back, and the dispatcher reads each afresh. So an old order still holds."""
        front = self._fronts.get(task_id)
        if not (front and front.pop(0).run_id == ended):
            self._fronts.pop(task_id, None)
            return None
        task = await self._tasks.recent(task_id)
        return await self._snapshot(task, list(front), len(front)) if task and not task.concurrency else None

    async def _read(self, task_id: str, after_dispatch: bool) -> QueueSnapshot:
        asked_at, length = now(), self._long.get(task_id) if after_dispatch else None
        task, entries = await asyncio.gather(
            self._tasks.recent(task_id) if after_dispatch else self._tasks.find(task_id),
            self._queue.entries([task_id], SHORT_QUEUE) if length else self._whole_queues.submit(task_id),
        )
        if task is None:
            await self._queue.delete(task_id, until=asked_at)  # admitted by a replica that had not yet heard
            return QueueSnapshot(deleted=True)
        if length and len(entries) < SHORT_QUEUE:
            length = None
        elif len(entries) > SHORT_QUEUE and not task.concurrency:
            self._long[task_id] = len(entries)
        if len(entries) > 1 and not task.concurrency:
            self._fronts[task_id] = entries[:SHORT_QUEUE]
        return await self._snapshot(task, entries, length or len(entries))

    async def _snapshot(self, task: Task, entries: list[QueueEntry], length: int) -> QueueSnapshot:
        due, timer = await self._plan(task, entries, now()) if entries else ([], None)
        return QueueSnapshot(
            name=task.name[:200],
            trigger=_trigger_in_words(task),
            enabled=task.enabled,
            paused=task.paused is not None,
            length=length,
            limit=task.concurrency_limit,
            first_action=_first_action(task),
            due=due,
            timer=timer,
        )

    async def undispatched(self) -> dict[str, str]:
        """The task id of each run that is due but not running, under a key for which the reconciler signals once."""
        entries, moment = await self._queue.entries(), now()
        firsts = {each.task_id: each.run_id for each in reversed(entries)}
        # The key changes, and so earns another signal, when the run changes or its queue moves on.
        return {
            f"{each.version} {firsts[each.task_id]}": each.task_id
            for each in partition_heads(entries, paused=False)
            if each.state != State.RUNNING and not _seconds_to_wait(each, moment)
        }

    async def _plan(
        self, task: Task, entries: list[QueueEntry], moment: datetime
    ) -> tuple[list[Dispatch], Timer | None]:
        """The runs that are due, and the first timer after which another may be."""
        held = not self._rollout.dispatches(task.workspace)
        eligible = [] if self._rollout.shadow else _contenders(task, entries)
        due, waiting = [], []
        for head in partition_heads(eligible, paused=held or task.holds(begun=True)):
            if _seconds_to_wait(head, moment):
                waiting.append(head)
            elif lets_through(task, head.run_id, moment, begun=head.begun or not head.queued):
                due.append(head)
        waiting.sort(key=lambda head: _seconds_to_wait(head, moment))
        due, soonest = due[: task.concurrency_limit], waiting[:1]
        # A new run is not read, since its task says what it needs.
        ids = [each.run_id for each in due + soonest if each.begun or each.not_before or not each.queued]
        runs = await self._queue.without_content(ids)
        timers = []
        for each in soonest:
            cause = waits_for(runs[each.run_id]) if each.run_id in runs else "wait"
            timers.append(Timer(_seconds_to_wait(each, moment), f"{cause}: run {each.run_id}"))
        if held and self._rollout.recheck_seconds:
            timers.append(Timer(self._rollout.recheck_seconds, "rollout"))
        if to_trial := seconds_to_trial(task, moment):
            timers.append(Timer(to_trial, "trial run"))
        dispatches = [_dispatch(task, each.run_id, runs.get(each.run_id), moment) for each in due]
        return dispatches, min(timers, key=lambda timer: timer.seconds, default=None)

    async def _read_whole(self, task_ids: list[str]) -> list[list[QueueEntry]]:
        queues: dict[str, list[QueueEntry]] = {task_id: [] for task_id in task_ids}
        for entry in await self._queue.entries(queues):
            queues[entry.task_id].append(entry)
        return [queues[task_id] for task_id in task_ids]


def _contenders(task: Task, entries: Sequence[QueueEntry]) -> list[QueueEntry]:
    """The runs that may be dispatched: those at the front that share a `concurrency` key expression, and any begun.

    After that expression is edited, an old and a new key may mean the same thing. So the older runs all go first.
    """

    def expression(entry: QueueEntry) -> str:
        return entry.partition.removeprefix(task.id).rpartition("/")[0]

    front = list(entries[:1])
    if task.concurrency:
        front = list(takewhile(lambda entry: expression(entry) == expression(entries[0]), entries))
    return [*front, *(entry for entry in entries[len(front) :] if not entry.queued)]
