"""Concurrent requests that share one round trip."""

import asyncio
import contextvars
import math
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Sequence
from functools import partial
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")
Result = TypeVar("Result")

LARGEST_BATCH = 256
TRICKLE = 5  # callers within one cohort's time


class Batcher(Generic[Item, Result]):
    """Handles one batch at a time. What arrives meanwhile forms the next, so a lone item never waits.

    A batch of several shows that more are coming, and a pause after it makes the next one larger.
    """

    def __init__(
        self,
        handle: Callable[[list[Item]], Awaitable[Sequence[Result | Exception]]],
        largest: int = LARGEST_BATCH,
        pause_seconds: Callable[[], float] | None = None,
    ) -> None:
        self._pause_seconds = pause_seconds
        self._handle = handle
        self._largest = largest
        self._waiting: dict[asyncio.Future[Result], Item] = {}
        self._draining: asyncio.Task[None] | None = None

    async def submit(self, item: Item) -> Result:
        answer: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting[answer] = item
        if self._draining is None:  # it works for everyone, so it takes no caller's context with it
            self._draining = asyncio.create_task(self._drain(), context=contextvars.Context())
        try:
            return await answer
        finally:
            self._waiting.pop(answer, None)  # a caller that gave up takes its item with it

    async def _drain(self) -> None:
        while answers := list(self._waiting)[: self._largest]:
            try:
                results = await self._handle([self._waiting.pop(answer) for answer in answers])
            except Exception as error:
                answers += self._waiting  # they would fail the same way, only later
                self._waiting.clear()
                results = [error] * len(answers)
            for answer, result in zip(answers, results, strict=True):
                if answer.done():
                    continue
                if isinstance(result, Exception):
                    answer.set_exception(result)
                else:
                    answer.set_result(result)
            if self._pause_seconds and 1 < len(answers) < self._largest:
                await asyncio.sleep(self._pause_seconds())
        self._draining = None


class Cohorts:
    """Makes a trickle of callers go on together, so that what they do next is batched. A lone one goes at once."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._arrivals: deque[float] = deque([-math.inf] * TRICKLE, maxlen=TRICKLE)

    async def join(self) -> None:
        moment = asyncio.get_running_loop().time()
        busy = moment - self._arrivals[0] < self._seconds
        self._arrivals.append(moment)
        if busy:
            await asyncio.sleep(-moment % self._seconds)


class SingleFlight(Generic[Key, Result]):
    """One call at a time for each key. It keeps no result: to cache one, do so inside the factory."""

    def __init__(self) -> None:
        self._flights: dict[Key, asyncio.Future[Result]] = {}

    async def run(self, key: Key, factory: Callable[[], Awaitable[Result]]) -> Result:
        """Joins the call under way for `key`, or starts one. Cancelling a waiter leaves the call running."""
        flight = self._flights.get(key)
        if flight is None or flight.done():
            flight = self._flights[key] = asyncio.ensure_future(factory())
            flight.add_done_callback(partial(self._forget, key))
        return await asyncio.shield(flight)

    def _forget(self, key: Key, flight: asyncio.Future[Result]) -> None:
        if self._flights.get(key) is flight:
            del self._flights[key]
        if not flight.cancelled():
            flight.exception()  # Every waiter may have gone, and asyncio logs a failure that nobody read.
