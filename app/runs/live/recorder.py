"""The worker's side: copies a transcript to MongoDB as it grows. A call that is quick writes nothing."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self

import structlog
from pymongo.errors import PyMongoError

from app.agents.transcript import Transcript
from app.kit.storage.mongo import promptly, through_outages
from app.runs.live.store import Batch, OutputStore
from app.runs.models import Run

log = structlog.get_logger()

QUICK_SECONDS = 0.4
TICK_SECONDS = 0.2
PAUSE_GROWTH_SECONDS = 0.001  # for each piece written, so that an hour of dripping text makes 2,500 batches


class Recorder:
    """For the call that `run` has under way."""

    def __init__(self, store: OutputStore, run: Run) -> None:
        self.transcript = Transcript()
        self._store = store
        self._run = run
        self._batch = Batch(0, [])  # stays as it is until it is known to be written, since a reader may have seen it

    @classmethod
    async def recovered(cls, store: OutputStore, run: Run) -> Self:
        """With as much of the call as another worker had copied."""
        recorder, pieces = cls(store, run), await store.read(run, len(run.calls))
        for piece in pieces:
            recorder.transcript.replay(piece)
        recorder.transcript.take_pieces()  # they are in the copy already
        recorder._batch = Batch(len(pieces), [])
        return recorder

    @property
    def pieces(self) -> int:
        """How many a whole copy has."""
        return self._batch.end

    @asynccontextmanager
    async def copying(self) -> AsyncIterator[None]:
        """A copy that was begun is complete when this exits, so that no follower sees the run end before its words."""
        keeping_up = asyncio.create_task(self._keep_up())
        try:
            yield
        finally:
            keeping_up.cancel()
        if self.pieces:
            await self._complete()

    async def _keep_up(self) -> None:
        await _until_tick(QUICK_SECONDS)
        while True:
            try:
                await promptly(self._flush())
            except PyMongoError as error:
                log.warning("live_output_not_written", error=type(error).__name__)
            await _until_tick(TICK_SECONDS / 2 + PAUSE_GROWTH_SECONDS * self.pieces)

    async def _complete(self) -> None:
        """The result has to wait out an outage anyway. After any other failure, followers turn to the run's record."""
        try:
            await through_outages(self._flush)
            await through_outages(lambda: self._store.delete_if_orphaned(self._run))
        except PyMongoError as error:
            log.warning("live_output_not_written", error=type(error).__name__)
            self._batch = Batch(self.pieces, self.transcript.take_pieces())

    async def _flush(self) -> None:
        await self._write()
        self._batch = Batch(self.pieces, self.transcript.take_pieces())
        await self._write()

    async def _write(self) -> None:
        if self._batch.pieces:
            await self._store.add(self._run, self._batch)
            self._batch = Batch(self.pieces, [])


async def _until_tick(at_least: float) -> None:
    """All of a worker's recorders keep to one clock, and so share their writes."""
    await asyncio.sleep(at_least + -(asyncio.get_running_loop().time() + at_least) % TICK_SECONDS)
