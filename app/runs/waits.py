"""The events that playbook steps wait for.

An event may come before its step begins, so it is kept whenever a run that has started, or can be resumed, has a step
for its type. The run stores what it waits for and then looks; the event is stored and then looks for runs. One of the
two sees the other.
"""

from datetime import timedelta

from pymongo import IndexModel

from app.agents.text import shorten
from app.kit.clock import now
from app.kit.errors import OverCapacity
from app.kit.fields import LONGEST_DURATION
from app.kit.storage.mongo import Database, create_indexes, expire
from app.runs.events import Audience, Event, correlation
from app.runs.machine import steps
from app.runs.models import Run
from app.runs.signals.signaller import Signaller
from app.runs.steps import EventStep
from app.runs.storage.listeners import ListenerStore
from app.runs.storage.store import RunStore
from app.senders.filters import scalar_text
from workflows.messages import Signal

MOST_KEPT_PER_OWNER = 2000


class Waits:
    def __init__(
        self, database: Database, runs: RunStore, audience: Audience, signaller: Signaller, retention: timedelta
    ) -> None:
        self._events = database.collection("autonomous_events")
        self._runs = runs
        self._listeners = ListenerStore(database)
        self._audience = audience
        self._signaller = signaller
        self._retention = retention

    async def prepare(self) -> None:
        await expire(self._events, "expires_at", 0)
        await create_indexes(self._events, IndexModel("correlations"), IndexModel("owner"))

    async def check(self, run: Run) -> Run:
        """The waiting run as it should be stored next: past the step, failed, or asleep until its deadline."""
        moment, wait = now(), run.event_wait
        assert wait
        wanted = {
            "_id": {"$nin": [step.event_key for step in run.steps if isinstance(step, EventStep) and step.event_key]},
            "correlations": wait.correlation,
            "owner": {"$in": self._audience.origins(run.workspace)},
            "received_at": {"$gte": run.started_at, "$lte": wait.until},
        }
        event = await self._events.find_one(wanted, sort=[("received_at", 1)])
        return steps.end_wait(run, event["_id"], event["text"], moment) if event else steps.keep_waiting(run, moment)

    async def offer(self, event: Event) -> bool:
        """False when no step can have a use for the event. Safe to repeat."""
        if not (correlations := await self._correlations(event)):
            return False
        if await self._is_full(event) and not await self._listeners.waiting(correlations, event.owner):
            raise OverCapacity(f"{MOST_KEPT_PER_OWNER} of your events are being kept for steps. Try again later.")
        await self._keep(event, correlations)

        if run_ids := await self._listeners.waiting(correlations, event.owner):
            # The run's dispatch may be a long time coming, say if its task is paused.
            await self._events.update_one({"_id": event.key}, {"$set": {"expires_at": now() + LONGEST_DURATION}})
            for task_id, run_id in await self._runs.apply(run_ids, lambda run: steps.note_arrival(run, now())):
                self._signaller.signal(task_id, Signal.EVENT_ARRIVED, run_id)
        return True

    async def _correlations(self, event: Event) -> list[str]:
        """What the event has at each path by which a step that is still to end would recognise it."""
        listeners = await self._listeners.of_type(event.type, event.owner)
        paths = {each.path for each in listeners if self._audience.hears(each.workspace, event)}
        values = {path: scalar_text(event.payload.at(path)) for path in paths}
        return [correlation(event.type, path, value) for path, value in values.items() if value]

    async def _is_full(self, event: Event) -> bool:
        """A bus is the operator's, and cannot be told to try again later."""
        # Older ones are those that a run was waiting for, and the pending limits bound those.
        recent = {"owner": event.owner, "received_at": {"$gt": now() - self._retention}}
        return event.owner is not None and await self._events.count_documents(recent) >= MOST_KEPT_PER_OWNER

    async def _keep(self, event: Event, correlations: list[str]) -> None:
        moment = now()
        kept = {
            "owner": event.owner,
            "text": shorten(event.payload.as_text(), steps.LARGEST_STEP_RESULT_BYTES),
            "received_at": moment,
            "expires_at": moment + self._retention,
        }
        # A copy is the same event, and counts from when the first came. Other steps may be listening by now.
        update = {"$setOnInsert": kept, "$addToSet": {"correlations": {"$each": correlations}}}
        await self._events.update_one({"_id": event.key}, update, upsert=True)
