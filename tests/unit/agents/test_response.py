import asyncio

import httpx
import pytest

from app.agents.refusals import LONGEST_WAIT_SECONDS, retry_after
from app.agents.response import EVENTS_AT_A_TIME, AgentResponse
from tests.support.agent import content

NOON = "Fri, 01 Jan 2027 12:00:00 GMT"


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "60"}, 60),
        ({"Retry-After": "1.5"}, 1.5),
        ({"Retry-After": "9" * 400}, LONGEST_WAIT_SECONDS),
        ({"Retry-After": "Fri, 01 Jan 2027 12:02:00 GMT", "Date": NOON}, 120),
        ({"Retry-After": "Fri Jan  1 12:02:00 2027", "Date": NOON}, 120),
        ({"Retry-After": "Sun, 06 Nov 1994 08:49:37 GMT"}, 0),
        ({"Retry-After": "Fri, 31 Dec 9999 23:59:59 GMT", "Date": "?"}, LONGEST_WAIT_SECONDS),
        *[({"Retry-After": nonsense}, None) for nonsense in ("", "-1", "nan", "soon")],
        ({}, None),
    ],
)
def test_retry_after_is_seconds_or_a_date(headers, seconds):
    assert retry_after(httpx.Response(429, headers=headers)) == seconds


async def test_a_stream_that_never_has_to_wait_gives_way_to_other_work():
    events = []
    response = AgentResponse(httpx.Response(200, content=content("x") * 1000), None)
    reading = asyncio.create_task(response.read_events(events.append))
    while not reading.done():
        before = len(events)
        await asyncio.sleep(0)
        assert len(events) - before <= EVENTS_AT_A_TIME
    assert len(events) == 1000
