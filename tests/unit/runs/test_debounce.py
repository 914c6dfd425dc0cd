from datetime import UTC, datetime, timedelta

import pytest

from app.definitions.tasks.models import Task
from app.definitions.tasks.triggers import Debounce
from app.runs.drafts import draft
from app.runs.machine.debounce import debounced, inherit, members
from tests.support.users import task_body

START = datetime(2026, 1, 1, tzinfo=UTC)


def delivered_at(second):
    at = START + timedelta(seconds=second)
    run = draft(Task(id="task", **task_body()), "manual", str(second), queued_at=at)
    return debounced(run, Debounce(seconds=10, max_wait_seconds=25), "1")


@pytest.mark.parametrize(
    ("seconds", "burst"),
    [([0, 11], [0]), ([0, 10, 21, 22], [0, 10]), ([0, 9, 18, 25, 26], [0, 9, 18, 25]), ([1, 0, 5], [1, 0, 5])],
)
def test_a_burst_ends_at_a_quiet_time_or_at_its_longest_wait(seconds, burst):
    first, *behind = map(delivered_at, seconds)
    assert [int(run.run_id) for run in members(first, first.scheduling.burst, behind)] == burst


def test_a_dispatch_that_was_cut_short_finds_the_newest_run_again():
    first = delivered_at(0)
    newest = inherit(delivered_at(24), first.scheduling.burst)  # the run at 16 has left the queue
    behind = [delivered_at(8), newest, delivered_at(26)]
    assert [run.run_id for run in members(first, first.scheduling.burst, behind)] == ["0", "8", "24"]
