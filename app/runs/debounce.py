"""Making one run of a burst of deliveries.

Each delivery is admitted as a run of its own, due after the quiet time. When such a run's turn comes and others have
followed it, the newest takes over and the rest leave the line. So no run ever overtakes another, and a key that keeps
being pushed moves back in the line instead of blocking it.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from app.definitions.tasks.triggers import Debounce
from app.kit.clock import now
from app.kit.ids import digest
from app.runs.machine.lifecycle import finish
from app.runs.models import Burst, Reason, Run, State
from app.runs.storage.store import RunStore


def debounced(run: Run, debounce: Debounce, key: str) -> Run:
    quiet = timedelta(seconds=debounce.seconds)
    burst = Burst(
        key=digest([debounce.key, key]),
        quiet_seconds=debounce.seconds,
        since=run.queued_at,
        until=run.queued_at + timedelta(seconds=debounce.longest_wait_seconds),
    )
    error = "Waiting to see whether a newer delivery takes its place."
    return run.changed(burst=burst, reason=Reason.DEBOUNCING, error=error, not_before=run.queued_at + quiet)


def due_at(run: Run, burst: Burst) -> datetime:
    return min(run.queued_at + timedelta(seconds=burst.quiet_seconds), burst.until)


def chain(first: Run, burst: Burst, behind: Sequence[Run]) -> list[Run]:
    """`first` and the runs that belong to its burst, in the order of the line."""
    # A turn that was cut short may have named the heir, and taken some of the links to it out of the line.
    named = max((place for place, run in enumerate(behind, 1) if run.scheduling.burst == burst), default=0)
    members = [first, *behind[:named]]
    for run in behind[named:]:
        if run.queued_at > due_at(members[-1], burst):
            break
        members.append(run)
    return members


async def settle_burst(runs: RunStore, first: Run, burst: Burst) -> None:
    """The turn of a debounced run. It leaves the line last, so after a crash its turn is simply taken again."""
    *older, newest = chain(first, burst, await runs.others_of_burst(first, burst.key))
    if not older:
        await runs.save(first, first.changed(burst=None, reason=None, error=None, not_before=None))
        return
    if not await runs.save(newest, newest.changed(burst=burst, not_before=due_at(newest, burst))):
        return
    await runs.pass_on_superseded(older, newest.run_id, burst.since)
    for run in reversed(older):
        skipped = finish(run, State.SKIPPED, Reason.SUPERSEDED, "A newer delivery took its place.", now())
        await runs.save(run, skipped.changed(superseded_by=newest.run_id))
