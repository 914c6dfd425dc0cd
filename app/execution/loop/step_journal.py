"""A step's calls to its model and tools, as the worker that holds the run's lease knows them and adds to them."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from app.agents.interface import Ending
from app.kit.clock import now
from app.runs.journal import JournalEntry, Record, latest_entries, sequence_id
from app.runs.models import Run

Append = Callable[[Record], Awaitable[bool]]
"""False if another worker has taken the record's position."""

LINGER_SECONDS = 0.25  # for an entry that would only cost a repeat if it were lost, so that it can share a record
BRIEF_LINGER_SECONDS = 0.02  # for a write's result, whose loss would cost a question to a person
FULL_RECORD = 2**20  # in characters. The entry that reaches this still goes in.


class Fenced(Exception):
    """Another worker has appended to the journal, and now answers for the run."""


class StepJournal:
    """Records are appended one after another, so none has a gap before it. Without `append`, nothing is stored."""

    def __init__(self, run: Run, records: Sequence[Record] = (), append: Append | None = None) -> None:
        self.entries = latest_entries(records)  # by number
        self._sequence = sequence_id(run, run.step)
        self._place = {
            "step": run.step,
            "item": run.item,
            "attempt": len(run.attempts) - 1,
            "agent_call": len(run.calls),
        }
        self._append = append
        self._position = len(records)
        self._unwritten: dict[int, JournalEntry] = {}
        self._flushed: dict[int, JournalEntry] = {}  # only these are written, so that later ones can share a record
        self._writing: asyncio.Task[bool] | None = None
        self._lingering: asyncio.TimerHandle | None = None

    @property
    def current(self) -> list[JournalEntry]:
        """The entries of the call to the agent that the run has under way."""
        return [each for each in self.entries.values() if each.agent_call == self._place["agent_call"]]

    @property
    def unknown_write(self) -> JournalEntry | None:
        """Writes are made one at a time, and nothing follows one whose outcome is unknown."""
        return next((each for each in self.entries.values() if each.in_doubt), None)

    def id_of(self, number: int) -> str:
        return f"{self._sequence}.{number}"

    def begin(self, number: int, **fields: Any) -> JournalEntry:
        """The entry for a call that starts now. It has yet to be added."""
        fields |= self._place
        return JournalEntry(id=self.id_of(number), number=number, state="running", started_at=now(), **fields)

    def add(self, entry: JournalEntry, **changes: Any) -> JournalEntry:
        """In place of any earlier entry for the same call. It is stored soon."""
        entry = self.entries[entry.number] = entry.model_copy(update=changes)
        if self._append:
            self._unwritten[entry.number] = entry
            self.flush_within(LINGER_SECONDS)
        return entry

    def end(self, entry: JournalEntry, state: Ending | str, result: str | None, **changes: Any) -> JournalEntry:
        return self.add(entry, state=state, result=result, finished_at=now(), **changes)

    def flush_within(self, seconds: float) -> None:
        """Until then, what has been added can share a record with later entries, such as the next write's intent."""
        loop = asyncio.get_running_loop()
        if self._lingering and self._lingering.when() > loop.time() + seconds:
            self._lingering.cancel()
            self._lingering = None
        if self._unwritten and not self._lingering:
            self._lingering = loop.call_later(seconds, self._flush)

    def _flush(self) -> asyncio.Task[bool]:
        """Begins at once to store what has been added. After a failure, nothing more is."""
        if self._lingering:
            self._lingering.cancel()
            self._lingering = None
        self._flushed |= self._unwritten
        self._unwritten.clear()
        if self._writing is None or (self._writing.done() and not self._writing.exception() and self._writing.result()):
            self._writing = asyncio.create_task(self._write())
        return self._writing

    async def commit(self) -> None:
        """Returns once all that has been added is on disk. Raises `Fenced`."""
        if (self._writing or self._unwritten) and not await asyncio.shield(self._flush()):
            raise Fenced

    async def fence(self) -> bool:
        """Takes the next position, so that a worker which read the journal earlier can add nothing."""
        return await self._write_record([])

    async def _write(self) -> bool:
        while self._flushed:
            entries, size = [], 0
            while self._flushed and size < FULL_RECORD:
                entries.append(entry := self._flushed.pop(next(iter(self._flushed))))
                size += sum(len(text or "") for text in (entry.reply, entry.arguments, entry.result, entry.structured))
            if not await self._write_record(entries):
                return False
        return True

    async def _write_record(self, entries: list[JournalEntry]) -> bool:
        assert self._append
        appended = await self._append(Record(self._sequence, self._position, entries))
        self._position += appended
        return appended
