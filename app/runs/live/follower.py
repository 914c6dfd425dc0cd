"""The API's side: tells one reader of a run, from wherever that reader has got to."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from time import monotonic

from app.agents.stored_events import Piece
from app.kit.errors import Forbidden, NotFound
from app.kit.storage.mongo import OUTAGE
from app.runs.journal import JournalEntry
from app.runs.live import events
from app.runs.live.events import LiveEvent, Position
from app.runs.live.feeds import Feed, Feeds
from app.runs.models import Run

WAKE_SECONDS = 1  # to notice that the process is stopping, or to try a read again
WAKES_PER_KEEP_ALIVE = 10
KEEP_ALIVE = ": keep-alive\n\n"


class Follower:
    def __init__(self, feeds: Feeds, read: Callable[[str], Awaitable[Run]], run: Run, position: Position) -> None:
        self._feeds = feeds
        self._read = read  # as the reader, so it raises once a hand-over has shut them out
        self._run = run
        self._position = position
        self._told: dict[int | str, LiveEvent] = {}  # of each attempt, of the run itself and of its items

    async def frames(self, closing: asyncio.Event) -> AsyncIterator[str]:
        """Until the run ends, is deleted or changes hands, or the process stops and leaves the reader to another."""
        with self._feeds.follow(self._run) as feed, suppress(NotFound, Forbidden):
            seen, wakes, joined_at = None, 0, monotonic()
            while not (closing.is_set() or feed.deleted):
                changed = feed.changed
                with suppress(*OUTAGE):
                    if feed.run is not seen and feed.read_at > joined_at:  # until then the reader's may be newer
                        seen = await self._move_to(feed.run)
                    async for event in self._news(partial(self._live_from, feed)):
                        wakes = 0
                        yield str(event)
                    if self._run.state.finished:
                        return
                    if feed.item_states and feed.run is seen:
                        for event in self._if_changed("items", events.items_event(self._run, feed.item_states)):
                            yield str(event)
                try:
                    await asyncio.wait_for(changed.wait(), WAKE_SECONDS)
                except TimeoutError:
                    if (wakes := wakes + 1) % WAKES_PER_KEEP_ALIVE == 0:
                        yield KEEP_ALIVE

    async def frames_so_far(self) -> list[str]:
        return [str(event) async for event in self._news(partial(self._feeds.rest_of_call, self._run))]

    async def _live_from(self, feed: Feed, call: int, after: int) -> list[Piece]:
        in_step = call == len(feed.run.calls) and feed.run.owner_id == self._run.owner_id
        return feed.live[after:] if in_step else []

    async def _move_to(self, run: Run) -> Run:
        self._run = run if run.owner_id == self._run.owner_id else await self._read(run.run_id)
        return run

    async def _news(self, live: Callable[[int, int], Awaitable[list[Piece]]]) -> AsyncIterator[LiveEvent]:
        run = self._run
        while entries := await self._feeds.journal_from(run, self._position.call):
            for entry in entries:
                for event in self._output(entry.attempt, await self._rest_of(entry), live=self._position.live):
                    yield event
                self._position = Position(self._position.call + 1)
        for event in self._changed_attempts(len(run.attempts)):
            yield event
        for event in self._if_changed("state", events.state_event(run)):
            yield event
        if run.scheduling.lease and self._position.call == len(run.calls):
            told = self._position.pieces
            pieces = enumerate(await live(len(run.calls), told), told + 1)
            for event in self._output(len(run.attempts) - 1, pieces, live=True):
                yield event
        if run.state.finished:
            yield events.end_event(run)

    async def _rest_of(self, entry: JournalEntry) -> Iterable[tuple[int, Piece]]:
        """A reader who began a call in the live copy finishes it there, and so gets nothing twice."""
        index, told = self._position.call, self._position.pieces
        if not self._position.live:
            return [(number, piece) for number, piece in events.kept_pieces(entry).items() if number > told]
        rest = list(enumerate(await self._feeds.rest_of_call(self._run, index, told), told + 1))
        whole = self._run.calls[index].live_pieces if self._run.calls else 0
        if told + len(rest) < whole:
            rest.append((whole, events.in_place_of_missing(entry)))
        return rest

    def _output(self, attempt: int, pieces: Iterable[tuple[int, Piece]], *, live: bool) -> Iterator[LiveEvent]:
        if attempt not in self._told:
            yield from self._changed_attempts(attempt + 1)
        for number, piece in pieces:
            if piece.kind != "remote_task_id":
                self._position = replace(self._position, live=live, pieces=number)
                yield events.output_event(piece, attempt, self._position)

    def _changed_attempts(self, count: int) -> Iterator[LiveEvent]:
        for index in range(min(count, len(self._run.attempts))):
            yield from self._if_changed(index, events.attempt_event(self._run, index))

    def _if_changed(self, subject: int | str, event: LiveEvent) -> Iterator[LiveEvent]:
        if self._told.get(subject) != event:
            self._told[subject] = event
            yield event
