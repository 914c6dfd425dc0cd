"""How the subscriber settles a message when the event cannot be recorded."""

import asyncio
from contextlib import aclosing

import pytest
from pymongo.errors import AutoReconnect

from app.kit.concurrency.background import Background
from app.kit.errors import CannotStart, OverCapacity
from app.kit.settings import load_settings
from app.triggers.events.service_bus import Subscriber
from tests.support.service_bus import Bus, running_bus
from tests.support.waiting import eventually

BASE = {"MONGODB_URI": "mongodb://127.0.0.1", "MONGODB_DATABASE": "test", "SERVICE_BUS_LISTENERS": "*"}


@pytest.fixture
async def subscribe():
    async with running_bus() as bus, aclosing(Background()) as background:

        def start(record):
            background.start(Subscriber(load_settings(BASE | bus.settings), record).listen())
            return bus

        yield start


async def test_during_an_outage_one_message_is_held_and_no_other_is_received(subscribe):
    tries, back = [], asyncio.Event()

    async def record(event):
        tries.append(event.id)
        if not back.is_set():
            raise AutoReconnect

    bus = subscribe(record)
    first, second = bus.publish("done", b"{}"), bus.publish("done", b"{}")
    await eventually(lambda: len(tries) >= 2)
    assert (first.deliveries, first.outcomes, second.deliveries) == (1, [], 0)

    back.set()

    await eventually(lambda: second.outcomes)
    assert [(each.deliveries, each.outcomes) for each in (first, second)] == [(1, ["accepted"])] * 2


@pytest.mark.parametrize(
    ("error", "outcomes"), [(OverCapacity("Full."), ["rejected"]), (RuntimeError(), ["modified", "accepted"])]
)
async def test_a_message_that_was_not_recorded_is_not_completed(subscribe, error, outcomes):
    errors = [error]

    async def record(event):
        if errors:
            raise errors.pop()

    bus = subscribe(record)
    letter, following = bus.publish("done", b"{}"), bus.publish("done", b"{}")
    await eventually(lambda: following.outcomes)
    assert letter.outcomes == outcomes


@pytest.mark.parametrize(
    "wrong",
    [
        {"SERVICE_BUS_CONNECTION_STRING": "nonsense"},
        {"SERVICE_BUS_CONNECTION_STRING": ""},
        {"SERVICE_BUS_NAMESPACE": "127.0.0.1"},
        {"SERVICE_BUS_LISTENERS": ""},
    ],
)
def test_a_subscriber_that_could_not_work_stops_the_start(wrong):
    with pytest.raises(CannotStart, match=next(iter(wrong))):
        Subscriber(load_settings(BASE | Bus().settings | wrong), record=None)
