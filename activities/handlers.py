"""The activities."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import structlog
from temporalio import activity

from app.control.temporal.commands import Commands
from app.definitions.tasks.documents import UnreadableTask
from app.execution.dispatcher import Dispatcher
from app.execution.queues import Queues
from app.execution.reconciler import Reconciler
from app.kit.errors import Refusal
from workflows.messages import Activity, CommandRequest, Dispatch, Firing, QueueSnapshot
from workflows.policies import HEARTBEAT_TIMEOUT

log = structlog.get_logger()

HEARTBEAT_SECONDS = HEARTBEAT_TIMEOUT.total_seconds() / 2  # each is a write in Temporal, for every waiting turn too


@dataclass(frozen=True)
class Activities:
    lines: Queues
    turns: Dispatcher
    orders: Commands
    reconciler: Reconciler

    def all(self) -> list[Callable[..., Any]]:
        return [self.read_line, self.take_turn, self.obey, self.fire, self.reconcile]

    @activity.defn(name=Activity.READ_LINE.value)
    async def read_line(self, task_id: str) -> QueueSnapshot:
        return await self.lines.read(task_id)

    @activity.defn(name=Activity.TAKE_TURN.value)
    async def take_turn(self, turn: Dispatch) -> QueueSnapshot:
        with suppress(UnreadableTask):  # the line then has nothing due
            await _heartbeat_until_done(self.turns.take(turn))
        return await self.lines.read(turn.task_id, after_turn=True)

    @activity.defn(name=Activity.OBEY.value)
    async def obey(self, order: CommandRequest) -> None:
        try:
            await self.orders.obey(order)
        except Refusal as refusal:  # trying again would hold up the line
            log.warning("order_refused", task_id=order.task_id, command=order.command, status=refusal.status)

    @activity.defn(name=Activity.FIRE.value)
    async def fire(self, firing: Firing) -> None:
        try:
            await self.orders.fire(firing)
        except Refusal as refusal:
            log.warning("fire_refused", task_id=firing.task_id, status=refusal.status)

    @activity.defn(name=Activity.RECONCILE.value)
    async def reconcile(self) -> None:
        work = asyncio.create_task(self.reconciler.reconcile())
        try:
            await _heartbeat_until_done(work)
        finally:
            work.cancel()


async def _heartbeat_until_done(work: asyncio.Task[None]) -> None:
    """Cancelling the activity does not cancel the work."""
    while not (await asyncio.wait([work], timeout=HEARTBEAT_SECONDS))[0]:
        activity.heartbeat()
    work.result()
