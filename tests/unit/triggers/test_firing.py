from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.definitions.tasks.models import Task
from app.definitions.tasks.schedule_policy import timetable_of
from app.runs.models import State
from app.triggers.schedules import joined, owed_since, plan

CREATED = datetime(2027, 1, 1, tzinfo=UTC)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    period=st.integers(1, 5000),
    looks=st.lists(st.tuples(st.integers(0, 20_000), st.booleans()), min_size=1, max_size=12),
    missed=st.sampled_from(["once", "skip"]),
)
def test_however_late_or_often_a_schedule_fires_each_occurrence_is_on_record_once(period, looks, missed):
    trigger = {"type": "interval", "seconds": period, "missed": missed}
    task = Task(id="t", name="T", prompt="Go.", dynamic_agent_id="a", trigger=trigger, created_at=CREATED)
    records, moment = [], CREATED
    for seconds, one_is_waiting in looks:
        moment += timedelta(seconds=seconds)
        handled = records[-1].origin.scheduled_for if records else CREATED
        if due := timetable_of(task).between(handled, moment):
            planned = plan(task, due, moment, one_is_waiting=one_is_waiting)
            may_run = not one_is_waiting and (missed == "once" or moment - due.last <= timedelta(seconds=60))
            assert [run.origin.scheduled_for for run in planned if run.state is State.QUEUED] == [due.last] * may_run
            if records and (longer := joined(records[-1], planned[0])):
                records[-1], planned = longer, planned[1:]
            records += planned

    assert sum(run.origin.missed_count or 1 for run in records) == (moment - CREATED) // timedelta(seconds=period)
    assert len({run.run_id for run in records}) == len(records)
    assert not any(earlier.reason and earlier.reason is later.reason for earlier, later in pairwise(records))


@pytest.mark.parametrize(("trial_in", "state"), [(0, State.QUEUED), (1, State.SKIPPED)])
def test_a_failure_pause_lets_a_fire_through_when_a_trial_is_due(trial_in, state):
    moment = CREATED + timedelta(hours=1)
    pause = {"cause": "failures", "reason": "It fails.", "next_trial_at": moment + timedelta(seconds=trial_in)}
    task = Task(id="t", name="T", trigger={"type": "interval", "hours": 1}, created_at=CREATED, paused=pause)
    [run] = plan(task, timetable_of(task).between(CREATED, moment), moment, one_is_waiting=False)
    assert run.state is state


@pytest.mark.parametrize(("seconds_before", "runs"), [(1, False), (59, False), (1799, False), (3599, True)])
def test_a_fire_of_caipes_stands_for_the_nearest_occurrence_of_an_interval(seconds_before, runs):
    task = Task(id="t", name="T", trigger={"type": "interval", "hours": 1}, created_at=CREATED)
    moment = CREATED + timedelta(hours=1)
    theirs = moment - timedelta(seconds=seconds_before)
    [run] = plan(task, timetable_of(task).between(theirs, moment), moment, one_is_waiting=False, run_by_caipe=theirs)
    assert (run.state is State.QUEUED, "CAIPE's service had run" in (run.error or "")) == (runs, not runs)


@pytest.mark.parametrize(
    ("paused", "seen", "fired", "owed"),
    [(False, None, 50, 0), (True, None, 50, 49), (False, 60, 50, 49), (False, 40, 50, 40), (False, 40, None, 40)],
)
def test_fires_are_owed_from_the_first_sign_that_a_schedule_was_unpaused(paused, seen, fired, owed):
    def second(number):
        return None if number is None else CREATED + timedelta(seconds=number)

    pause = {"scheduled_since": CREATED, "schedule_paused": paused, "unpause_seen_at": second(seen)}
    task = Task(id="t", name="T", trigger={"type": "interval", "seconds": 10}, **pause)
    assert owed_since(task, second(fired)) == second(owed)
