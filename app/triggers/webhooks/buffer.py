"""Deliveries that have arrived and are not on disk yet.

Some senders never try again, so when MongoDB stalls we do it for them: while the sender waits, and for some minutes
more. The buffer is only in memory, so a sender whose time is up still gets a 503.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import Any, TypeVar

import structlog
from pymongo.errors import PyMongoError

from app.kit.errors import Refusal, Unavailable
from app.kit.problems import outage
from app.kit.storage.mongo import OUTAGE
from app.senders.delivery import Delivery

T = TypeVar("T")
log = structlog.get_logger()

RETRY_SECONDS = 300
PAUSE_SECONDS = 0.25
MOST_BYTES = 128 * 2**20
REQUEST_BYTES = 16 * 2**10  # the memory that a request takes, beside what was sent

# How long senders wait, by a header that each sends. The task's provider cannot decide it: while MongoDB stalls that
# is unknown, and a stranger must not learn it.
_TIMEOUT_SECONDS = {
    "X-Slack-Signature": 3,
    "X-PagerDuty-Signature": 5,
    "X-Gitlab-Event": 10,  # it may sign as Standard Webhooks does
    "webhook-signature": 15,
    "X-Grafana-Alerting-Signature": 30,
}
_USUAL_SECONDS = 10  # GitHub's
_NETWORK_SECONDS = 0.5


class _Expired(Unavailable):
    pass


@dataclass(eq=False)
class _Queue:
    """One task's entries, in the order of their arrival, each with the work that stores it."""

    entries: dict["BufferedDelivery", asyncio.Task[Any]] = field(default_factory=dict)
    size: int = 0
    has_stalled: bool = False  # until it has, nothing is blocked, and `unblocked` need not be asked

    def unblocked(self) -> Iterator["BufferedDelivery"]:
        """Entries run together, so that their writes are batched. One that stalled runs alone, to keep the order."""
        for position, entry in enumerate(self.entries):
            if position == 0 or not entry.stalled:
                yield entry
            if entry.stalled:
                return


class BufferedDelivery:
    def __init__(self, task_id: str, queue: _Queue, size: int, expires_at: float) -> None:
        self.task_id, self.queue, self.size = task_id, queue, size
        self.delayed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.cause = Unavailable("The delivery could not be stored in time. Try again shortly.")
        self.answered = False
        self.outlives_request = True
        self.stalled = False
        self.may_go = asyncio.Event()
        self._expires_at = expires_at

    async def retry(self, operation: Callable[[], Awaitable[T]], failures: tuple[type[Exception], ...] = OUTAGE) -> T:
        """Repeats an idempotent operation through an outage. No later delivery to the task passes meanwhile."""
        while True:
            while self.queue.has_stalled and self not in self.queue.unblocked():
                self._delay(next(iter(self.queue.entries)).cause)
                self.may_go.clear()
                await self.may_go.wait()
            if monotonic() > self._expires_at:
                raise _Expired(str(self.cause))
            try:
                return await operation()
            except failures as failure:
                self.stalled = self.queue.has_stalled = True
                self._delay(outage(failure) if isinstance(failure, PyMongoError) else Unavailable(str(failure)))
            await asyncio.sleep(PAUSE_SECONDS)

    def end_with_request(self) -> None:
        """For a delivery that would run twice if both we and its sender tried again."""
        self.outlives_request = False
        if self.answered:
            raise self.cause

    def _delay(self, cause: Unavailable) -> None:
        self.cause = cause
        if not self.delayed.done():
            self.delayed.set_result(None)


class DeliveryBuffer:
    """`record_loss` is told the task and the reason for each verified delivery that is given up."""

    def __init__(
        self,
        record_loss: Callable[[str, str], None],
        most_bytes: int = MOST_BYTES,
        retry_seconds: float = RETRY_SECONDS,
    ) -> None:
        self._record_loss = record_loss
        self._most_bytes = most_bytes
        self._retry_seconds = retry_seconds
        self._queues: dict[str, _Queue] = {}
        self._unverified: dict[BufferedDelivery, None] = {}
        self._size = 0

    async def serve(
        self,
        task_id: str,
        delivery: Delivery,
        store: Callable[[BufferedDelivery], Coroutine[Any, Any, T]],
        *,
        verified: bool = False,
    ) -> T:
        """Returns what `store` does. If an outage outlasts the sender's timeout, it raises, and `store` goes on."""
        arrived = monotonic()
        queue = self._queues.setdefault(task_id, _Queue())
        entry = BufferedDelivery(task_id, queue, delivery.size + REQUEST_BYTES, arrived + self._retry_seconds)
        work = asyncio.create_task(store(entry))
        self._add(entry, work, verified=verified)
        try:
            either: list[asyncio.Future[Any]] = [work, entry.delayed]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not work.done():
                await asyncio.wait([work], timeout=arrived + seconds_to_answer(delivery) - monotonic())
            if work.cancelled():
                raise Unavailable("Too many deliveries are waiting to be stored. Try again shortly.")
            if not work.done():
                raise entry.cause
            return work.result()
        finally:
            entry.answered = True
            if not entry.outlives_request:
                work.cancel()

    def mark_verified(self, entry: BufferedDelivery) -> None:
        self._unverified.pop(entry, None)

    async def aclose(self) -> None:
        """Waits until every delivery is stored or given up."""
        if works := [work for queue in self._queues.values() for work in queue.entries.values()]:
            log.warning("deliveries_draining", count=len(works))
            await asyncio.wait(works)

    def _add(self, entry: BufferedDelivery, work: asyncio.Task[Any], *, verified: bool) -> None:
        entry.queue.entries[entry] = work
        entry.queue.size += entry.size
        self._size += entry.size
        if not verified:
            self._unverified[entry] = None
        work.add_done_callback(partial(self._finish, entry))
        while self._size > self._most_bytes:
            # Drop the newest unverified request, or else the newest of the task that holds the most.
            surplus = next(
                reversed(self._unverified or max(self._queues.values(), key=lambda queue: queue.size).entries)
            )
            surplus.queue.entries[surplus].cancel()
            self._give_up(surplus, "Too many deliveries were waiting to be stored.")
            self._remove(surplus)

    def _finish(self, entry: BufferedDelivery, work: asyncio.Task[Any]) -> None:
        failure = None if work.cancelled() else work.exception()
        if isinstance(failure, _Expired):
            self._give_up(entry, f"It could not be stored within {self._retry_seconds:g} s: {failure}")
        elif failure and entry.answered and not isinstance(failure, Refusal):  # no request is left to report it
            self._give_up(entry, "It could not be stored.", exc_info=failure)
        self._remove(entry)

    def _give_up(self, entry: BufferedDelivery, reason: str, **details: object) -> None:
        verified = entry not in self._unverified
        log.error("delivery_lost", task_id=entry.task_id[:200], verified=verified, reason=reason, **details)
        if verified:
            self._record_loss(entry.task_id, reason)

    def _remove(self, entry: BufferedDelivery) -> None:
        if entry.queue.entries.pop(entry, None):
            entry.queue.size -= entry.size
            self._size -= entry.size
            self._unverified.pop(entry, None)
            if not entry.queue.entries:
                del self._queues[entry.task_id]
            elif entry.queue.has_stalled:
                for following in entry.queue.unblocked():
                    following.may_go.set()


def seconds_to_answer(delivery: Delivery) -> float:
    timeout = next((seconds for name, seconds in _TIMEOUT_SECONDS.items() if delivery.header(name)), _USUAL_SECONDS)
    return timeout - _NETWORK_SECONDS
