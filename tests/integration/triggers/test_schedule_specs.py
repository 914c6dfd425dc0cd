"""Compiled specs, held against the times at which a real Temporal server says that it would fire them."""

from datetime import UTC, timedelta
from uuid import uuid4

import pytest
from google.protobuf.timestamp_pb2 import Timestamp
from hypothesis import given, settings
from temporalio.api.workflowservice.v1 import ListScheduleMatchingTimesRequest
from temporalio.client import Schedule, ScheduleActionStartWorkflow, ScheduleState

from app.cron.cron_timetable import cron_timetable
from app.cron.interval import MAX_PERIOD, IntervalTimetable
from tests.support.crons import DAY, HOUR, MINUTE, ZONES, any_crons, awkward_moments, listed, utc

NEW_YEAR = utc("2027-01-01T00:00")


async def server_fires(temporal, timetable, start, end):
    """In (start, end], page by page."""
    action = ScheduleActionStartWorkflow("never-started", id="never-started", task_queue="nobody")
    schedule = Schedule(action=action, spec=timetable.spec(), state=ScheduleState(paused=True))
    handle = await temporal.create_schedule(f"spec-{uuid4()}", schedule)
    fires = []
    try:
        while page := await matching_times(temporal, handle.id, fires[-1] if fires else start, end):
            fires += page
    finally:
        await handle.delete()
    return fires


async def matching_times(temporal, schedule_id, start, end):
    request = ListScheduleMatchingTimesRequest(
        namespace=temporal.namespace,
        schedule_id=schedule_id,
        start_time=Timestamp(seconds=int(start.timestamp())),
        end_time=Timestamp(seconds=int(end.timestamp())),
    )
    reply = await temporal.workflow_service.list_schedule_matching_times(request, retry=True)
    return [time.ToDatetime(UTC) for time in reply.start_time]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(cron=any_crons(), place_and_time=awkward_moments())
async def test_the_server_fires_at_every_occurrence_and_covers_knows_when(temporal, cron, place_and_time):
    zone, moment = place_and_time
    timetable, start, end = cron.timetable(zone), moment - DAY, moment + DAY
    fires = await server_fires(temporal, timetable, start, end)

    assert set(listed(timetable, start, end)) <= set(fires)
    minutes = (start + n * MINUTE for n in range(2 * 24 * 60 + 1))
    candidates = (minute + timedelta(seconds=second) for minute in minutes for second in sorted({0, *cron.seconds}))
    assert [moment for moment in candidates if start < moment <= end and timetable.covers(moment)] == fires


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("expression", ["20,50 0,1,2,23 L,15W * sat,sun", "0 15 2 ? * 1L"])
async def test_the_server_misses_nothing_in_two_years(temporal, expression, zone):
    timetable, end = cron_timetable(expression, zone), utc("2029-01-01")
    fires = await server_fires(temporal, timetable, NEW_YEAR, end)
    assert set(listed(timetable, NEW_YEAR, end)) <= set(fires)
    assert all(map(timetable.covers, fires))


async def test_the_server_takes_a_spec_of_many_calendars(temporal):
    expression = "*/30 */5 1W,5W,9W,17W,24W,L-3W,LW,12 1-4,7,9-11 mon#1,tue#2,wed#3,fri#4,satL,sun"
    timetable, end = cron_timetable(expression, "Australia/Adelaide"), utc("2028-01-01")
    assert len(timetable.spec().calendars) > 100
    assert set(listed(timetable, NEW_YEAR, end)) <= set(await server_fires(temporal, timetable, NEW_YEAR, end))


@pytest.mark.parametrize("year", [1999, 2090, 2199])
async def test_the_server_keeps_to_a_year_field(temporal, year):
    timetable, end = cron_timetable(f"0 0 0,23 1,31 1,12 ? {year}", "Asia/Kathmandu"), utc("2100-01-01")
    assert await server_fires(temporal, timetable, NEW_YEAR, end) == listed(timetable, NEW_YEAR, end)


@pytest.mark.parametrize("period", [timedelta(seconds=1), timedelta(seconds=97), 7 * HOUR, 45 * DAY, MAX_PERIOD])
async def test_the_server_counts_an_interval_from_its_anchor(temporal, period):
    anchor = utc("2000-03-04T05:06:07")  # early enough for the longest period, as Temporal stops after 2100
    timetable = IntervalTimetable(period, anchor + timedelta(milliseconds=890))
    fires = await server_fires(temporal, timetable, anchor - period, anchor + period * 3 // 2)
    assert fires == [anchor + period]
