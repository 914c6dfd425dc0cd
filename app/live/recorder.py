"""The worker's side: copies a transcript to MongoDB as it grows. A call that is quick writes nothing."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager

import structlog
from pymongo.errors import PyMongoError

from app.agents.transcript import Transcript
from app.live.store import Batch, OutputStore
from app.runs.models import Run
from app.storage.mongo import promptly

log = structlog.get_logger()

QUICK_SECONDS = 0.4
PAUSE_SECONDS = 0.2
PAUSE_GROWTH_SECONDS = 0.001  # for each piece written, so that an hour of dripping text makes 2,500 batches


@asynccontextmanager
async def recorded(store: OutputStore, run: Run) -> AsyncIterator[Transcript]:
    """The transcript for the call that `run` has begun. A copy that was begun is complete when this exits."""
    recorder = _Recorder(store, run)
    copying = asyncio.create_task(recorder.keep_up())
    try:
        yield recorder.transcript
    finally:
        copying.cancel()
    if recorder.begun:
        await _if_possible(recorder.complete())


async def recover(store: OutputStore, run: Run) -> Transcript:
    """As much of the call under way as its worker had copied."""
    transcript = Transcript()
    for piece in (await store.read(run, len(run.calls))).values():
        transcript.replay(piece)
    return transcript


class _Recorder:
    def __init__(self, store: OutputStore, run: Run) -> None:
        self.transcript = Transcript()
        self._store = store
        self._run = run
        self._batch = Batch(0, [])  # stays as it is until it is known to be written, since a reader may have seen it

    @property
    def begun(self) -> bool:
        return self._batch.end > 0

    async def keep_up(self) -> None:
        await asyncio.sleep(QUICK_SECONDS)
        while True:
            await _if_possible(self._flush())
            await asyncio.sleep(PAUSE_SECONDS + PAUSE_GROWTH_SECONDS * self._batch.end)

    async def complete(self) -> None:
        await self._flush()
        await self._store.delete_if_orphaned(self._run)

    async def _flush(self) -> None:
        await self._write()
        self._batch = Batch(self._batch.end, self.transcript.take_news())
        await self._write()

    async def _write(self) -> None:
        if self._batch.pieces:
            await self._store.add(self._run, self._batch)
            self._batch = Batch(self._batch.end, [])


async def _if_possible(writing: Awaitable[None]) -> None:
    """The run's document gets the whole output anyway, so no run waits long or fails for the sake of its copy."""
    try:
        await promptly(writing)
    except PyMongoError as error:
        log.warning("live_output_not_written", error=type(error).__name__)
