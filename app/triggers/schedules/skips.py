"""The records of fires that did not run. One stands for a whole stretch, and grows with it."""

from datetime import datetime
from types import MappingProxyType

from app.definitions.tasks.models import Task
from app.kit.ids import derived_id
from app.runs.drafts import draft
from app.runs.machine import lifecycle
from app.runs.models import Reason, Run, State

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
