"""Azure's own SDK, in two API processes, against a local AMQP 1.0 peer."""

import json
import uuid

import pytest
from bson import Timestamp

from tests.support.agent import held
from tests.support.deployment import deploy
from tests.support.events import on, send, wait_step
from tests.support.service_bus import running_bus
from tests.support.users import MANUAL, context_of
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
async def bus():
    async with running_bus() as running:
        yield running


@pytest.fixture(scope="module")
async def subscribed(servers, bus, tmp_path_factory):
    settings = bus.settings | {"SERVICE_BUS_LISTENERS": "Listener@example.com", "WEBHOOK_MAX_PENDING_PER_TASK": "2"}
    async with deploy(servers, tmp_path_factory.mktemp("bus"), apis=2, LOG_LEVEL="DEBUG", **settings) as deployment:
        yield deployment


@pytest.fixture
def listener(subscribed):
    return subscribed.user("listener")


@pytest.fixture
def event_type():
    return f"type-{uuid.uuid4().hex[:8]}"


async def handled(bus, event_type, body, **options):
    letter = bus.publish(event_type, body if isinstance(body, bytes) else json.dumps(body).encode(), **options)
    return await eventually(lambda: letter.outcomes, "the message to be handled")


async def test_a_message_starts_each_listeners_task_once_however_often_it_comes(subscribed, bus, listener, event_type):
    tasks = [await listener.create(on(event_type)) for _ in range(2)]
    outsiders = await subscribed.user().create(on(event_type))

    bus.completions_to_lose = 1
    for _ in range(2):
        assert await handled(bus, event_type, {"note": "private-text"}, message_id="m-1") == ["accepted"]

    for task in tasks:
        assert len(await task.runs()) == 1
        assert context_of((await task.called())[0])["data"] == {"note": "private-text"}
    assert await outsiders.runs() == []
    assert "private-text" not in subscribed.logs()
    assert "the-bus-key" not in subscribed.logs()


async def test_messages_without_an_id_are_not_taken_for_each_other(bus, listener, event_type):
    task = await listener.create(on(event_type))
    for _ in range(2):
        await handled(bus, event_type, {}, message_id=None)
    assert len(await task.runs()) == 2


async def test_an_unheard_message_is_completed_and_an_unreadable_one_dead_lettered(
    subscribed, bus, listener, event_type
):
    task = await listener.create(on(event_type))
    assert await handled(bus, "unknown", b"{}") == ["accepted"]
    for its_type, body in [(None, b"{}"), (event_type, b"\xff"), (event_type, b"[]")]:
        assert await handled(bus, its_type, body) == ["rejected"]
    assert await task.runs() == []
    assert (subscribed.logs().count("bus_message_dead_lettered"), subscribed.logs().count("event_unheard")) == (3, 1)


async def test_a_full_task_neither_loses_events_nor_stops_the_bus(bus, listener, event_type, gate):
    full, other = await listener.create(on(event_type), held(gate)), await listener.create(on(event_type))
    for number in range(6):
        assert await handled(bus, event_type, {"number": number}) == ["accepted"]
    await other.called(6)
    assert len(await full.runs()) < 6
    assert (await send(listener, event_type, {})).status_code == 429  # a sender can try again, so it is asked to

    gate.set()

    assert [context_of(call)["data"]["number"] for call in await full.called(6)] == list(range(6))


async def test_a_message_for_a_disabled_task_is_in_its_log(bus, listener, event_type):
    task = await listener.create(on(event_type), enabled=False)
    assert await handled(bus, event_type, {"number": 1}) == ["accepted"]
    [missed] = await listener.get(f"{task.path}/deliveries")
    assert (await listener.get(f"{task.path}/deliveries/{missed['id']}"))["body"] == '{"number": 1}'


async def test_the_first_releases_backlog_runs_but_only_for_a_listener(subscribed, listener, event_type):
    task, handed_over = await listener.create(on(event_type)), await subscribed.user().create(on(event_type))
    event = {"owner": None, "source": "events", "id": "m", "type": event_type, "content_type": "application/json"}
    entry = {"position": Timestamp(0, 0), "event": event | {"body": b'{"number": 1}'}}
    await subscribed.database.autonomous_event_backlog.insert_many(
        [{"_id": f"{each.id}:event:key", "task_id": each.id} | entry for each in (task, handed_over)]
    )
    [call] = await task.called()
    assert context_of(call) == {"source": "events", "event": event_type, "data": {"number": 1}}
    logged = await eventually(lambda: handed_over.owner.get(f"{handed_over.path}/deliveries"))
    assert ({each["outcome"] for each in logged}, await handed_over.runs()) == ({"filtered"}, [])


async def test_a_waiting_step_and_a_burst_outlive_the_worker(subscribed, bus, listener, event_type):
    outsider = subscribed.user()
    runs = {}
    for user in (listener, outsider):
        task = await user.create(MANUAL, playbook=await user.publish(wait_step(event_type, "r")))
        runs[user] = await task.start()
    debounced = await listener.create(on(event_type, debounce={"seconds": 3}))
    waiting = {"_id": {"$in": list(runs.values())}, "reason": "waiting_for_event"}

    async def both_wait():
        return await subscribed.database.autonomous_runs.count_documents(waiting) == 2

    await eventually(both_wait)
    await subscribed.workers[0].kill()
    for number in range(2):
        await handled(bus, event_type, {"review": {"id": "r"}, "number": number})
    await subscribed.workers[0].start()

    assert json.loads((await listener.finished(runs[listener]))["steps"][0]["result"])["number"] == 0
    assert context_of((await debounced.called())[0])["data"]["number"] == 1
    assert (await outsider.get(f"/runs/{runs[outsider]}"))["reason"] == "waiting_for_event"
