"""The playbook step that waits for an event.

An event may come before its step begins, so it is kept whenever a run that has started has a step for its type. The
run stores what it waits for and then looks; the event is stored and then looks for runs. One of the two sees the other.
"""

from collections.abc import Callable
from datetime import datetime, timedelta

from pymongo import IndexModel

from app.agents.text import shorten
from app.definitions.playbooks.models import WaitFor
from app.kit.clock import now
from app.kit.errors import OverCapacity
from app.kit.fields import LONGEST_DURATION
from app.kit.ids import digest
from app.kit.storage.mongo import Database, create_indexes, expire
from app.runs.events.models import Audience, Event
from app.runs.machine.lifecycle import finish, with_attempt
from app.runs.machine.outcomes import LARGEST_STEP_RESULT_BYTES, complete_step
from app.runs.models import EventWait, Reason, Run, State
from app.runs.storage.listeners import ListenerStore
from app.senders.filters import scalar_text

MOST_KEPT_PER_OWNER = 2000


def correlation(event_type: str, path: str, value: str) -> str:
    return digest([event_type, path, value.strip()])


def begin_wait(run: Run, wait: WaitFor, value: str, moment: datetime) -> Run:
    """The wait is the step's attempt. The run stays due, so that its next turn looks for the event."""
    if not value.strip():
        error = f"Step {run.current_step.name!r}: the correlation value is empty."
        return finish(run, State.FAILED, Reason.CANNOT_RUN, error, moment)
    awaited = EventWait(
        correlation=correlation(wait.event_type, wait.correlation.path, value),
        until=moment + timedelta(seconds=wait.timeout_seconds),
    )
    waiting = with_attempt(run, moment)
    if (
        context := run.conversation.execution_context_id
    ):  # no agent is called, so a follow-up continues the last one that was
        waiting = waiting.with_last_attempt(execution_context_id=context).changed(execution_context_id=context)
    error = f"Waiting for an event of type {wait.event_type} whose {wait.correlation.path} is {value.strip()[:200]!r}."
    return waiting.changed(awaited=awaited, reason=Reason.WAITING_FOR_EVENT, error=error, not_before=None)


class Waits:
    def __init__(
        self, database: Database, audience: Audience, wake: Callable[[str], None], retention: timedelta
    ) -> None:
        self._events = database.events
        self._listeners = ListenerStore(database)
        self._audience = audience
        self._wake = wake
        self._retention = retention

    async def prepare(self) -> None:
        await expire(self._events, "expires_at", 0)
        await create_indexes(self._events, IndexModel("correlations"), IndexModel("owner"))

    async def look(self, run: Run, awaited: EventWait) -> Run:
        """The waiting run as it should be stored next: past the step, failed, or asleep until its deadline."""
        moment = now()
        wanted = {
            "_id": {"$nin": run.events_heard},
            "correlations": awaited.correlation,
            "owner": {"$in": self._audience.origins(run.workspace)},
            "received_at": {"$gte": run.started_at, "$lte": awaited.until},
        }
        if event := await self._events.find_one(wanted, sort=[("received_at", 1)]):
            heard = run.changed(awaited=None, events_heard=[*run.events_heard, event["_id"]])
            return complete_step(heard, event["text"], moment)
        if moment >= awaited.until:
            error = f"Step {run.current_step.name!r}: the event did not come in time."
            return finish(run, State.FAILED, Reason.EVENT_TIMEOUT, error, moment)
        return run.changed(not_before=awaited.until)

    async def offer(self, event: Event) -> bool:
        """False when no step can have a use for the event. Safe to repeat."""
        if not (correlations := await self._correlations(event)):
            return False
        if await self._is_full(event) and not await self._listeners.tasks_waiting(correlations, event.owner):
            raise OverCapacity(f"{MOST_KEPT_PER_OWNER} of your events are being kept for steps. Try again later.")
        await self._keep(event, correlations)

        if task_ids := await self._listeners.tasks_waiting(correlations, event.owner):
            # The run's turn may be a long time coming, say if its task is paused.
            await self._events.update_one({"_id": event.key}, {"$set": {"expires_at": now() + LONGEST_DURATION}})
            await self._listeners.make_due(correlations, event.owner)
            for task_id in task_ids:
                self._wake(task_id)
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
            "text": shorten(event.payload.as_text(), LARGEST_STEP_RESULT_BYTES),
            "received_at": moment,
            "expires_at": moment + self._retention,
        }
        # A copy is the same event, and counts from when the first came. Other steps may be listening by now.
        update = {"$setOnInsert": kept, "$addToSet": {"correlations": {"$each": correlations}}}
        await self._events.update_one({"_id": event.key}, update, upsert=True)
