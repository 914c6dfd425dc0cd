"""Making one run of a burst of deliveries.

Each delivery is admitted as a run of its own, due after the quiet time. When such a run is dispatched and others have
followed it, the newest takes over and the rest leave the queue. So no run ever overtakes another, and a key that keeps
being pushed moves back in the queue instead of blocking it.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from app.definitions.tasks.triggers import Debounce
from app.kit.ids import digest
from app.runs.machine._change import change
from app.runs.machine.lifecycle import finish
from app.runs.models import Burst, Reason, Run, State


def debounced(run: Run, debounce: Debounce, key: str) -> Run:
    burst = Burst(
        key=digest([debounce.key, key]),
        quiet_seconds=debounce.seconds,
        since=run.queued_at,
        until=run.queued_at + timedelta(seconds=debounce.longest_wait_seconds),
    )
    error = "Waiting to see whether a newer delivery takes its place."
    due_at = run.queued_at + timedelta(seconds=debounce.seconds)
    return change(run, burst=burst, reason=Reason.DEBOUNCING, error=error, not_before=due_at)


def members(first: Run, burst: Burst, behind: Sequence[Run]) -> list[Run]:
    """`first` and the runs that belong to its burst, in the order of the queue."""
    # A dispatch that was cut short may have passed the burst on, and superseded some of the runs in between.
    known = max((place for place, run in enumerate(behind, 1) if run.scheduling.burst == burst), default=0)
    found = [first, *behind[:known]]
    for run in behind[known:]:
        if run.queued_at > _due_at(found[-1], burst):
            break
        found.append(run)
    return found


def release(run: Run) -> Run:
    """No delivery has followed it."""
    return change(run, burst=None, reason=None, error=None, not_before=None)


def inherit(newest: Run, burst: Burst) -> Run:
    return change(newest, burst=burst, not_before=_due_at(newest, burst))


def supersede(run: Run, newest: Run, now: datetime) -> Run:
    skipped = finish(run, State.SKIPPED, Reason.SUPERSEDED, "A newer delivery took its place.", now)
    return change(skipped, superseded_by=newest.run_id)


def _due_at(run: Run, burst: Burst) -> datetime:
    return min(run.queued_at + timedelta(seconds=burst.quiet_seconds), burst.until)
