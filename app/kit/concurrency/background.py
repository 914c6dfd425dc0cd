"""Work that outlives the request or the activity that began it."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeVar

import structlog

T = TypeVar("T")
log = structlog.get_logger()


class Background:
    """Owns asyncio tasks, so that none is collected while it runs, fails unseen, or is left at shutdown."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work, name=getattr(work, "__qualname__", None))
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def repeat(self, work: Callable[[], Awaitable[object]], seconds: float) -> None:
        async def forever() -> None:
            while True:
                try:
                    await work()
                except Exception as error:
                    log.warning("background_work_failed", work=work.__qualname__, exc_info=error)
                await asyncio.sleep(seconds)

        self.start(forever())

    async def aclose(self) -> None:
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.warning("background_work_failed", work=task.get_name(), exc_info=error)


class OnDemand:
    """A loop that ends when it has nothing left to do, and is started again by whoever brings it more."""

    def __init__(self, loop: Callable[[], Coroutine[Any, Any, None]], background: Background) -> None:
        self._loop = loop
        self._background = background
        self._running: asyncio.Task[None] | None = None

    def ensure(self) -> None:
        if self._running is None or self._running.done():
            self._running = self._background.start(self._loop())


async def for_each(items: Iterable[T], work: Callable[[T], Awaitable[object]], at_once: int = 8) -> list[T]:
    """Works through `items` a few at a time. Those that fail are logged and returned, and hold up no other."""
    remaining = iter(items)
    failed = []

    async def take_some() -> None:
        for item in remaining:
            try:
                await work(item)
            except Exception as error:
                log.warning("background_work_failed", work=work.__qualname__, item=str(item), exc_info=error)
                failed.append(item)

    await asyncio.gather(*(take_some() for _ in range(at_once)))
    return failed
