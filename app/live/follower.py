"""The API's side: follows one run for one reader. MongoDB may be standalone, with no change streams, so it polls."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from app.errors import Forbidden, NotFound
from app.live import events
from app.live.events import Event, Position
from app.live.store import OutputStore
from app.runs.models import Run, State
from app.storage.mongo import OUTAGE, promptly

POLL_SECONDS = 0.2
IDLE_POLL_SECONDS = 1.0
KEEP_ALIVE_SECONDS = 10.0
KEEP_ALIVE = ": keep-alive\n\n"


class Follower:
    def __init__(
        self, refresh: Callable[[Run], Awaitable[Run]], output: OutputStore, run: Run, position: Position
    ) -> None:
        self._refresh = refresh
        self._output = output
        self._run = run
        self._position = position
        self._told: dict[int | None, Event] = {}  # of each attempt, and of the run itself

    async def frames(self, closing: asyncio.Event) -> AsyncIterator[str]:
        """Until the run ends, is deleted or changes hands, or the process stops and leaves the reader to another."""
        silence = 0.0
        while not closing.is_set():
            with suppress(*OUTAGE):
                async for event in self._news():
                    silence = 0
                    yield str(event)
                if self._run.state.finished:
                    yield str(events.end_event(self._run))
                    return
            if silence >= KEEP_ALIVE_SECONDS:
                silence = 0
                yield KEEP_ALIVE
            idle = self._run.state is not State.RUNNING and silence > IDLE_POLL_SECONDS
            await asyncio.sleep(pause := IDLE_POLL_SECONDS if idle else POLL_SECONDS)
            silence += pause
            try:
                with suppress(*OUTAGE):
                    self._run = await promptly(self._refresh(self._run))
            except (NotFound, Forbidden):
                return

    async def _news(self) -> AsyncIterator[Event]:
        run, calls = self._run, events.finished_calls(self._run)
        while self._position.call < len(calls):
            async for event in self._rest_of_call(calls[self._position.call].attempt, live=self._position.live):
                yield event
            self._position = Position(self._position.call + 1)
        for event in self._changed_attempts(len(run.attempts)):
            yield event
        for event in self._if_changed(None, events.state_event(run)):
            yield event
        if run.lease and self._position.call == len(calls):
            async for event in self._rest_of_call(len(run.attempts) - 1, live=True):
                yield event

    async def _rest_of_call(self, attempt: int, *, live: bool) -> AsyncIterator[Event]:
        """A reader who began a call in the live copy finishes it there, and so gets nothing twice."""
        start = self._position
        if live:
            pieces = await promptly(self._output.read(self._run, start.call, start.pieces))
        else:
            pieces = events.kept_pieces(self._run, start.call)
        if attempt not in self._told:
            for event in self._changed_attempts(attempt + 1):
                yield event
        for number, piece in pieces.items():
            if number > start.pieces and piece.kind != "bookmark":
                self._position = replace(start, live=live, pieces=number)
                yield events.output_event(piece, attempt, self._position)

    def _changed_attempts(self, count: int) -> Iterator[Event]:
        for index in range(min(count, len(self._run.attempts))):
            yield from self._if_changed(index, events.attempt_event(self._run, index))

    def _if_changed(self, subject: int | None, event: Event) -> Iterator[Event]:
        if self._told.get(subject) != event:
            self._told[subject] = event
            yield event
