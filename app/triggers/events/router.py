"""Offering an event to every task and step that listens for it.

Each task claims the event's key for itself. So after a failure half-way, a redelivery starts only what is missing.
"""

import asyncio
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass
from typing import TypeVar

import structlog

from app.definitions.tasks.filters import TaskFilter
from app.definitions.tasks.models import Task
from app.definitions.tasks.store import TaskStore
from app.definitions.tasks.triggers import EventTrigger
from app.kit.concurrency.background import for_each
from app.kit.errors import OverCapacity
from app.kit.storage.mongo import promptly
from app.runs.events.models import Audience, Event
from app.runs.events.waits import Waits
from app.runs.models import RawDelivery
from app.senders.delivery import Claim
from app.triggers.deliveries.outcomes import DeliveryOutcome
from app.triggers.deliveries.pipeline import DeliveryPipeline
from app.triggers.events.backlog import Backlog

T = TypeVar("T")
log = structlog.get_logger()


@dataclass(frozen=True)
class EventRouter:
    tasks: TaskStore
    gateway: DeliveryPipeline
    waits: Waits
    backlog: Backlog
    audience: Audience

    async def from_owner(self, event: Event) -> tuple[dict[str, DeliveryOutcome], bool]:
        """Each task's outcome, and whether the event was kept for a step. The sender is the one to try again."""
        tasks = await promptly(self._listeners(event))
        try:
            kept = await promptly(self.waits.offer(event))
        except OverCapacity:
            await _all(self._offer(task, event) for task in tasks)
            raise
        outcomes = await _all(self._offer(task, event) for task in tasks)
        for outcome in outcomes:
            if isinstance(outcome.refusal, OverCapacity):
                raise outcome.refusal
        _log(event, tasks, kept)
        return {task.id: outcome for task, outcome in zip(tasks, outcomes, strict=True)}, kept

    async def from_bus(self, event: Event) -> None:
        """Returns once all that the event is owed is on disk."""
        tasks, kept = await self._listeners(event), await self.waits.offer(event)
        behind = await self.backlog.task_ids() if tasks else []

        async def offer_or_hold(task: Task) -> None:
            if task.id in behind or (await self._offer(task, event)).kind == "over_capacity":
                await self.backlog.add(task.id, event)

        await _all(map(offer_or_hold, tasks))
        _log(event, tasks, kept)

    async def work_off_backlog(self) -> None:
        await for_each(await self.backlog.task_ids(), self._work_off)

    async def _work_off(self, task_id: str) -> None:
        """Replicas may do this at once: none moves on before the oldest event has its run, and claims allow it one."""
        while event := await self.backlog.oldest(task_id):
            task = await self.tasks.recent(task_id)
            if task and self._listens(task, event):  # if it is disabled now, its runs say that they were skipped
                if (await self._offer(task, event)).kind == "over_capacity":
                    return
            elif task:
                outcome = DeliveryOutcome(
                    "filtered", reason="By the time it had room, the task did not listen for this event."
                )
                await self.gateway.log.record(task_id, outcome, _context(event), None)
            await self.backlog.remove(task_id, event)

    async def _listeners(self, event: Event) -> list[Task]:
        found = self.tasks.search(TaskFilter(owner=event.owner, event_type=event.type, enabled=True))
        return [task async for task in found if self._listens(task, event)]

    def _listens(self, task: Task, event: Event) -> bool:
        its_type = isinstance(task.trigger, EventTrigger) and task.trigger.event_type == event.type
        return its_type and self.audience.hears(task.workspace, event)

    async def _offer(self, task: Task, event: Event) -> DeliveryOutcome:
        claim = Claim(event.key_for(task.id), task.id, {"dedup_strategy": "event"})
        return await self.gateway.offer(task, _context(event), claim)


def _context(event: Event) -> RawDelivery:
    return RawDelivery(body=event.body, content_type=event.content_type, source=event.source, event=event.type)


def _log(event: Event, tasks: list[Task], kept: bool) -> None:
    log.info("event_received" if tasks or kept else "event_unheard", key=event.key, type=event.type, tasks=len(tasks))


async def _all(offers: Iterable[Awaitable[T]]) -> list[T]:
    """One that fails stops no other."""
    results = []
    for result in await asyncio.gather(*offers, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results
