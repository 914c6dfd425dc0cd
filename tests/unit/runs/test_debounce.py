from datetime import UTC, datetime, timedelta

import pytest

from app.definitions.tasks.triggers import Debounce
from app.runs.debounce import chain, debounced
from app.runs.models import Run

START = datetime(2026, 1, 1, tzinfo=UTC)


def delivered_at(second):
    at = START + timedelta(seconds=second)
    run = Run(run_id=str(second), task_id="task", task_name="Task", state="queued", queued_at=at, started_at=at)
    return debounced(run, Debounce(seconds=10, max_wait_seconds=25), "1")


@pytest.mark.parametrize(
    ("seconds", "burst"),
    [([0, 11], [0]), ([0, 10, 21, 22], [0, 10]), ([0, 9, 18, 25, 26], [0, 9, 18, 25]), ([1, 0, 5], [1, 0, 5])],
)
def test_a_burst_ends_at_a_quiet_time_or_at_its_longest_wait(seconds, burst):
    first, *behind = map(delivered_at, seconds)
    assert [int(run.run_id) for run in chain(first, first.burst, behind)] == burst


def test_a_turn_that_was_cut_short_finds_its_heir_again():
    first = delivered_at(0)
    heir = delivered_at(24).changed(burst=first.burst)  # the link at 16 has left the line
    behind = [delivered_at(8), heir, delivered_at(26)]
    assert [run.run_id for run in chain(first, first.burst, behind)] == ["0", "8", "24"]
