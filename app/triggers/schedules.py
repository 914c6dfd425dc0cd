"""Turning a cron or interval task's due occurrences into runs, or into records of why they were skipped.

A Schedule's fire only means "look": what is due follows from the task as it is now and from the last occurrence on
record. So fires that are late, repeated or left over from an earlier definition do no harm.
"""

import asyncio
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import islice, takewhile
from types import MappingProxyType

from app.cron.timetable import SECOND, InvalidSchedule, OccurrenceRange, Timetable
from app.definitions.tasks.models import Task
from app.definitions.tasks.schedule_policy import SchedulePolicy, timetable_of
from app.definitions.tasks.triggers import IntervalTrigger, TimedTrigger
from app.kit.clock import now
from app.kit.errors import BadRequest, Conflict
from app.kit.ids import derived_id
from app.runs.admission.admission import Admission, Admitted
from app.runs.drafts import draft
from app.runs.machine import lifecycle
from app.runs.models import Reason, Run, State
from app.runs.storage.store import RunStore

_WHY = MappingProxyType(
    {
        Reason.TASK_PAUSED: "the task was paused",
        Reason.PREVIOUS_WAITING: "an earlier scheduled run was still waiting",
        Reason.MISSED: "the service was down, or the Schedule was paused",
    }
)


def _sentence(first: datetime, last: datetime, count: int, why: str) -> str:
    if count == 1:
        return f"The fire at {last:%F %T} UTC was skipped: {why}."
    return f"{count} fires from {first:%F %T} to {last:%F %T} UTC were skipped: {why}."


def _record(task: Task, first: datetime, reason: Reason, sentence: str, **fires: object) -> Run:
    record = draft(task, "schedule", derived_id("skipped", task.id, int(first.timestamp())), **fires)
    return lifecycle.finish(record, State.SKIPPED, reason, sentence, record.queued_at)


def skipped(task: Task, first: datetime, last: datetime, count: int, reason: Reason) -> Run:
    sentence = _sentence(first, last, count, _WHY[reason])
    return _record(task, first, reason, sentence, missed_since=first, scheduled_for=last, missed_count=count)


def left_to_caipe(task: Task, at: datetime, started: datetime) -> Run:
    """Without `missed_since`, so that no stretch is joined to it."""
    sentence = _sentence(at, at, 1, f"CAIPE's service had run the task at {started:%F %T} UTC")
    return _record(task, at, Reason.MISSED, sentence, scheduled_for=at, missed_count=1)


def joined(earlier: Run, later: Run) -> Run | None:
    """The earlier record with the fires of the one that follows it, if both were skipped for one reason."""
    first, last = earlier.origin.missed_since, later.origin.scheduled_for
    if not (first and last and later.origin.missed_since and later.reason and later.reason is earlier.reason):
        return None
    count = (earlier.origin.missed_count or 0) + (later.origin.missed_count or 0)
    sentence = _sentence(first, last, count, _WHY[later.reason])
    return lifecycle.extend_skipped(earlier, later, count, sentence)


ON_TIME = timedelta(seconds=60)
LONGEST_BACKFILL = 100


def occurrence(task: Task, at: datetime, backfilled_by: str | None = None) -> Run:
    """The id comes from the time, so one occurrence is one run however often it is fired."""
    run_id = derived_id("occurrence", task.id, int(at.timestamp()))
    return draft(task, "schedule", run_id, scheduled_for=at, backfilled=bool(backfilled_by), requested_by=backfilled_by)


def owed_since(task: Task, fired_at: datetime | None) -> datetime:
    """Occurrences up to this time are not due, because the task or its Schedule was not in force.

    The reconciler sees an unpause late, so a fire can prove that it came earlier.
    """
    if not (task.schedule_paused or task.unpause_seen_at):
        return task.scheduled_since
    unpaused_by = filter(None, [task.unpause_seen_at, fired_at and fired_at - SECOND])
    return max(task.scheduled_since, min(unpaused_by, default=now()))


def plan(
    task: Task, due: OccurrenceRange, moment: datetime, *, one_is_waiting: bool, run_by_caipe: datetime | None = None
) -> list[Run]:
    """A run for the newest occurrence, if it may run, and one record for all that may not."""
    skip_all = partial(skipped, task, due.first, due.last, due.count)
    # CAIPE counts an interval from its own start, so its fire stands for the occurrence that is nearest to it.
    if run_by_caipe and isinstance(task.trigger, IntervalTrigger) and due.last - run_by_caipe < task.trigger.period / 2:
        return [left_to_caipe(task, due.last, run_by_caipe)]
    if task.paused and not task.paused.trial_is_due(moment):
        return [skip_all(Reason.TASK_PAUSED)]
    if one_is_waiting:
        return [skip_all(Reason.PREVIOUS_WAITING)]
    if moment - due.last > ON_TIME and isinstance(task.trigger, TimedTrigger) and task.trigger.missed == "skip":
        return [skip_all(Reason.MISSED)]
    earlier = [skipped(task, due.first, due.before_last, due.count - 1, Reason.MISSED)] if due.before_last else []
    return [*earlier, occurrence(task, due.last)]


@dataclass(frozen=True)
class Firer:
    policy: SchedulePolicy
    runs: RunStore
    admission: Admission
    run_retention_days: int | None

    async def fire_due(self, task: Task, fired_at: datetime | None = None) -> None:
        """`fired_at` is Temporal's idea of the time, which counts if our clock is behind it."""
        if timetable := self.policy.in_force(task):
            while not await self._record_due(task, timetable, fired_at):
                continue

    async def _record_due(self, task: Task, timetable: Timetable, fired_at: datetime | None) -> bool:
        """False if another process has changed the last record meanwhile, so that this must be done again."""
        latest = await self.runs.occurrences.last(task.id)
        last, state = latest or (task.scheduled_since, None)
        handled = max(owed_since(task, fired_at), last)
        moment = max(now(), fired_at or handled)
        if not timetable.between(handled, moment):
            return True
        # CAIPE's own service may have had the database until a moment ago.
        run_by_caipe = await self.runs.occurrences.last_start_by_caipe(task.id, handled)
        if not (due := timetable.between(run_by_caipe or handled, moment)):
            return True
        # If the last record never ran, a run before it may still be waiting.
        one_is_waiting = state is State.QUEUED or (
            state in (State.SKIPPED, State.CANCELLED) and await self.runs.occurrences.has_run_queued(task.id, last)
        )
        runs = plan(task, due, moment, one_is_waiting=one_is_waiting, run_by_caipe=run_by_caipe)
        if runs[0].state is State.SKIPPED:
            adjoins = state is State.SKIPPED and (run_by_caipe or handled) == last
            earlier = await self.runs.occurrences.skipped_until(task.id, last) if adjoins else None
            # A run's id keeps it from being stored twice, but does not keep it from being recorded as skipped too.
            if await self.runs.occurrences.last(task.id) != latest:
                return False
            if earlier and (longer := joined(earlier, runs[0])):
                if not await self.runs.save(earlier, longer):
                    return False
                del runs[0]
        for run in runs:
            await self.admission.admit(run)
        return True

    async def backfill(self, task: Task, start: datetime, end: datetime, by: str) -> dict[datetime, Admitted]:
        """Queues each occurrence from `start` to `end`, both included, that has no run yet."""
        if not task.enabled:
            raise Conflict("The task is disabled. Enable it to backfill.")
        if not start <= end <= now():
            raise BadRequest("start must not be after end, nor end in the future.")
        if (days := self.run_retention_days) and start < now() - timedelta(days=days):
            raise BadRequest(f"start: runs are kept for {days} days, so an earlier occurrence might run twice.")
        try:
            timetable = timetable_of(task)
        except InvalidSchedule as error:
            raise Conflict(f"The schedule cannot be used: {error}.") from None
        if timetable is None:
            raise Conflict("Only a cron or interval task can be backfilled.")
        within = (at for at in timetable.after(start - SECOND) if at >= start)
        times = list(islice(takewhile(lambda at: at <= end, within), LONGEST_BACKFILL + 1))
        if len(times) > LONGEST_BACKFILL:
            raise BadRequest(f"The range holds more than {LONGEST_BACKFILL} occurrences. Backfill it in parts.")
        admissions = (self.admission.admit(occurrence(task, at, backfilled_by=by)) for at in times)
        return dict(zip(times, await asyncio.gather(*admissions), strict=True))
