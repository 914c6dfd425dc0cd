"""One reader of each followed run, however many follow it. MongoDB may have no change streams, so it polls."""

import asyncio
import itertools
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from time import monotonic

from pymongo.errors import PyMongoError

from app.agents.stored_events import Piece
from app.kit.concurrency.background import Background, OnDemand
from app.kit.concurrency.batching import SingleFlight
from app.kit.errors import OverCapacity
from app.kit.storage.mongo import promptly
from app.runs.journal import JournalEntry
from app.runs.live.store import OutputStore
from app.runs.models import Run, State
from app.runs.storage.store import RunStore

POLL_SECONDS = 0.2
POLLS_PER_IDLE_POLL = 5
ENTRIES_PER_READ = 10
MOST_FOLLOWERS = 1000
MOST_FOLLOWERS_PER_CALLER = 100


@dataclass
class Feed:
    run: Run
    live: list[Piece] = field(default_factory=list)  # of the call under way
    item_states: dict[State, int] | None = None  # while the items of its step are under way
    deleted: bool = False
    read_at: float = field(default_factory=monotonic)  # when the read that last confirmed `run` began
    followers: int = 0
    quiet_polls: int = 0
    changed: asyncio.Event = field(default_factory=asyncio.Event)  # replaced each time that it is set

    @property
    def idle(self) -> bool:
        return self.run.state is not State.RUNNING and self.quiet_polls > POLLS_PER_IDLE_POLL

    def notify(self) -> None:
        self.changed.set()
        self.changed, self.quiet_polls = asyncio.Event(), 0


class Feeds:
    def __init__(self, runs: RunStore, output: OutputStore, background: Background) -> None:
        self._runs = runs
        self._output = output
        self._feeds: dict[str, Feed] = {}
        self._followers: Counter[str] = Counter()  # by caller
        self._polling = OnDemand(self._poll, background)
        self._reads: SingleFlight[tuple[str, int, int], list[Piece]] = SingleFlight()

    @contextmanager
    def admit(self, caller: str) -> Iterator[None]:
        if self._followers[caller] >= MOST_FOLLOWERS_PER_CALLER:
            raise OverCapacity(f"You are following {MOST_FOLLOWERS_PER_CALLER} runs already. Close some streams.")
        if self._followers.total() >= MOST_FOLLOWERS:
            raise OverCapacity(f"This replica has {MOST_FOLLOWERS} followers already. Try again shortly.")
        self._followers[caller] += 1
        try:
            yield
        finally:
            self._followers -= Counter([caller])

    @contextmanager
    def follow(self, run: Run) -> Iterator[Feed]:
        feed = self._feeds.setdefault(run.run_id, Feed(run))
        feed.followers += 1
        self._polling.ensure()
        try:
            yield feed
        finally:
            feed.followers -= 1
            if not feed.followers:
                del self._feeds[run.run_id]

    async def rest_of_call(self, run: Run, call: int, after: int) -> list[Piece]:
        """From the live copy. When a call ends, its followers all ask at once."""
        return await self._reads.run((run.run_id, call, after), lambda: promptly(self._output.read(run, call, after)))

    async def journal_from(self, run: Run, call: int) -> list[JournalEntry]:
        """The next few of its calls that have ended."""
        return await promptly(self._runs.journal.read(run, call, ENTRIES_PER_READ))

    async def _poll(self) -> None:
        for count in itertools.takewhile(lambda _: self._feeds, itertools.count()):
            if feeds := [each for each in self._feeds.values() if not each.idle or count % POLLS_PER_IDLE_POLL == 0]:
                with suppress(PyMongoError):
                    await promptly(self._refresh(feeds))
                    if count % POLLS_PER_IDLE_POLL == 0:
                        await promptly(asyncio.gather(*map(self._count_items, filter(_has_items_under_way, feeds))))
            await asyncio.sleep(POLL_SECONDS)

    async def _refresh(self, feeds: list[Feed]) -> None:
        began = monotonic()
        changed = await self._runs.changed_among([feed.run for feed in feeds])
        for feed in feeds:
            feed.read_at, feed.quiet_polls = began, feed.quiet_polls + 1
            if feed.run.run_id in changed:
                _replace_run(feed, changed[feed.run.run_id])
        calling = [feed for feed in feeds if feed.run.scheduling.lease and not feed.deleted]
        news = await self._output.read_many([(feed.run, len(feed.run.calls), len(feed.live)) for feed in calling])
        for feed, pieces in zip(calling, news, strict=True):
            if pieces:
                feed.live += pieces
                feed.notify()

    async def _count_items(self, feed: Feed) -> None:
        states = (await self._runs.items.totals(feed.run, feed.run.step)).counts
        if states != feed.item_states:
            feed.item_states = states
            feed.notify()


def _has_items_under_way(feed: Feed) -> bool:
    return feed.run.state is State.RUNNING and feed.run.fans_out


def _replace_run(feed: Feed, run: Run | None) -> None:
    if run is None:
        feed.deleted = True
    else:
        if len(run.calls) != len(feed.run.calls):
            feed.live = []
        feed.run, feed.item_states = run, None
    feed.notify()
