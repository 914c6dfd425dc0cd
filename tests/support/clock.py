"""The services run on the real clock, so a test that a time of day would upset lets that time pass first."""

from datetime import timedelta

from app.cron.cron_timetable import cron_timetable
from app.kit.clock import now
from tests.support.waiting import eventually

MIDNIGHT = "0 0 * * *"  # when budgets and usage begin a new day, or a new month
BEFORE = timedelta(minutes=2)  # longer than any of these tests takes
AFTER = timedelta(seconds=2)  # Temporal needs a moment to move a Schedule on


async def clear_of(schedule, timezone="UTC"):
    """Returns at once, unless the cron expression is about to fire."""
    due = next(cron_timetable(schedule, timezone).after(now() - AFTER))
    if due < now() + BEFORE:
        await eventually(lambda: now() > due + AFTER, f"{due} to pass", seconds=2 * BEFORE.total_seconds())
