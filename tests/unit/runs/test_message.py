from datetime import UTC, datetime

from app.definitions.tasks.models import Task
from app.runs.drafts import draft
from app.runs.message import briefing_for
from tests.support.users import task_body

FRIDAY_NIGHT = datetime(2027, 1, 1, 23, 30, tzinfo=UTC)


def briefing(trigger, **fields):
    task = Task(id="nightly", **task_body(trigger))
    return briefing_for(draft(task, "schedule", **fields), task, FRIDAY_NIGHT)


def test_a_scheduled_run_is_told_the_date_in_its_own_zone():
    tokyo = {"type": "cron", "schedule": "0 8 * * *", "timezone": "Asia/Tokyo"}
    assert briefing(tokyo, scheduled_for=FRIDAY_NIGHT.replace(minute=0)) == (
        "It is now Saturday, 2027-01-02 08:30 in the time zone Asia/Tokyo (UTC+0900). "
        "This run was scheduled for Saturday, 2027-01-02 08:00."
    )


def test_an_interval_is_told_utc_and_other_triggers_nothing():
    assert (
        briefing({"type": "interval", "hours": 1})
        == "It is now Friday, 2027-01-01 23:30 in the time zone UTC (UTC+0000)."
    )
    assert briefing({"type": "manual"}) is None
