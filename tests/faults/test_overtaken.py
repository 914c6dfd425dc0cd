"""A process stalls, and others move on meanwhile. Both run in this process, so that a test can choose the moment."""

import asyncio
import uuid
from contextlib import suppress
from datetime import timedelta

import pytest
from pymongo import AsyncMongoClient
from pymongo.errors import ConnectionFailure
from temporalio.client import Client
from temporalio.service import GrpcCompression

from app.agents.stored_events import Piece
from app.control.temporal.schedules import TaskSchedules
from app.definitions.tasks.models import Ack, Task
from app.definitions.tasks.schedule_policy import timetable_of
from app.definitions.tasks.triggers import RateLimit
from app.kit.clock import now
from app.kit.identity.caller import Caller
from app.kit.metrics import Metrics
from app.kit.settings import load_settings
from app.runs.comparisons.models import Comparison
from app.runs.drafts import draft
from app.runs.live.store import Batch
from app.runs.machine import lifecycle
from app.runs.models import RawDelivery, State
from app.triggers.deliveries.models import DeliveryOutcome
from app.wiring.api import Api
from app.wiring.layers import open_layers
from tests.support.deployment import new_namespace
from tests.support.intercepting import InterceptingRelay
from tests.support.users import task_body

HOURLY = {"type": "interval", "hours": 1}
HOUR = timedelta(hours=1)
OWNER, HEIR = Caller("owner@example.com", "owner", False), "heir@example.com"
CHECKED = Ack(ack_status="ok", ack_detail="Fine.")


@pytest.fixture
async def temporal(servers):
    client = await new_namespace(servers.temporal_address)
    yield client
    async for schedule in await client.list_schedules():
        await client.get_schedule_handle(schedule.id).delete()


@pytest.fixture
async def database(servers):
    async with AsyncMongoClient(servers.mongodb_uri, tz_aware=True) as client:
        yield client[f"test-{uuid.uuid4().hex[:8]}"]


@pytest.fixture
async def relay(servers):
    async with InterceptingRelay(servers.mongodb_uri).serving() as serving:
        yield serving


def opened(uri, database, temporal):
    settings = {"MONGODB_URI": uri, "MONGODB_DATABASE": database.name, "CHAT_HISTORY_PUBLISH_ENABLED": "true"}
    return open_layers(load_settings(settings), temporal, Metrics())


@pytest.fixture
async def other(servers, database, temporal):
    async with opened(servers.mongodb_uri, database, temporal) as layers:
        yield layers


@pytest.fixture
async def slow(relay, database, temporal):
    async with opened(f"mongodb://{relay.address}", database, temporal) as layers:
        yield layers
        # Closing the client blocks the loop that serves the relay, so it would wait there for a reply.
        relay.cut()
        with suppress(ConnectionFailure):
            await layers.kit.database.ping()


def hourly(**fields):
    return Task(id="nightly", owner_id=OWNER.email, edits=2, last_ack=CHECKED, **task_body(HOURLY, **fields))


@pytest.mark.parametrize("paused", [True, False], ids=["unpause", "pause"])
async def test_an_update_of_a_schedule_undoes_no_toggle(servers, temporal, paused):
    before, after = (timetable_of(Task(id="nightly", **task_body(HOURLY | {"hours": hours}))) for hours in (1, 2))
    handle, toggled = temporal.get_schedule_handle("nightly"), []

    async def toggle():
        toggled.append(await (handle.unpause() if paused else handle.pause()))

    async def at_the_next_request():  # the first that names the workflow is the try to create the Schedule
        relay.before(("fire-nightly",), toggle)

    async with InterceptingRelay(servers.temporal_address).serving() as relay:
        client = await Client.connect(
            relay.address, namespace=temporal.namespace, grpc_compression=GrpcCompression.NONE
        )
        schedules = TaskSchedules(client, "tasks")
        await schedules.put("nightly", before, paused=paused)
        relay.before(("fire-nightly",), at_the_next_request)
        await schedules.put("nightly", after, paused=paused)
        assert toggled
        assert await schedules.is_paused("nightly") is not paused

        await schedules.put("nightly", after, paused=paused)  # as the reconciler does when it sees the toggle
        schedule = (await handle.describe()).schedule
        assert (schedule.state.paused, schedule.spec.intervals[0].every) == (not paused, 2 * HOUR)


@pytest.mark.parametrize("team", [None, "platform"])
async def test_a_stale_sync_hands_nothing_back_to_the_last_owner(slow, other, relay, database, team):
    task, tasks, seen = hourly(team=team), other.definitions.tasks, []
    await tasks.insert(task)
    await other.outputs.chat.introduce(task, CHECKED)

    async def look():
        run, thread = await database.autonomous_runs.find_one(), await database.conversations.find_one()
        seen.append((run["state"], run["owner_id"], thread["owner_id"]))

    async def hand_over():
        handed = await tasks.amend(task.id, lambda _: {"owner_id": HEIR})
        await other.runs.store.insert([draft(handed, "manual", inputs={"own": "words"})])
        await other.control.sync.sync(task.id)
        relay.before(("update", "autonomous_tasks", "synced"), look)  # it might crash here, and never go round again

    relay.before(("autonomous_task_revisions",), hand_over)
    await slow.control.sync.sync(task.id)
    await look()
    assert seen == [("queued", HEIR, HEIR)] * 2


async def create(layers):
    await layers.control.task_writer.insert(hourly(), OWNER)
    return await layers.definitions.tasks.get("nightly")


async def use(layers, task, name):
    """Leaves something with this name in each place that a purge clears."""
    run = draft(task, "manual", name)
    await layers.definitions.tasks.revisions.keep(task)
    await layers.runs.store.insert([run])
    await layers.runs.output.add(run, Batch(0, [Piece("text", name)]))
    await layers.outputs.chat.apply(run, task)
    raw = RawDelivery(body=b"{}", content_type="application/json", source=None, event=None)
    await layers.triggers.log.record(task.id, DeliveryOutcome("filtered", reason=name), raw, None)
    async with layers.triggers.rate_limiter.permit(task.id, RateLimit(limit=5, seconds=600), name):
        pass
    header = {"requested_by": OWNER.email, "acts_as": None, "created_at": now(), "expires_at": now() + HOUR}
    comparison = Comparison(id=name, task_id=task.id, state="finished", run_ids=[], task_json="{}", **header)
    await layers.runs.comparisons.insert(comparison)


PURGED = {
    "autonomous_task_revisions": 1,
    "autonomous_runs": 1,
    "autonomous_live_output": 1,
    "autonomous_deliveries": 1,
    "autonomous_rate_windows": 1,
    "autonomous_comparisons": 1,
    "conversations": 1,
    "messages": 2,
}


async def counts(database):
    return {name: await database[name].count_documents({}) for name in PURGED}


async def purged(layers):
    """A purge goes on after those who asked for it have stopped waiting."""
    await asyncio.gather(*layers.control.sync.purger._under_way.values())


async def test_a_stalled_purge_takes_only_what_the_deleted_task_left(slow, other, relay, database):
    await use(other, await create(other), "old")

    async def create_again():
        await use(other, await create(other), "new")

    relay.before(("delete", "autonomous_task_revisions"), create_again)
    await Api(slow).steering.tasks.delete("nightly", OWNER)
    await purged(slow)
    assert await counts(database) == PURGED
    assert await database.messages.distinct("metadata.run_id") == ["new"]
    assert await database.autonomous_comparisons.distinct("_id") == ["new"]


async def test_a_deletion_that_stalls_before_its_purge_takes_nothing_from_a_new_task(slow, other, database):
    await use(other, await create(other), "new")
    await slow.control.sync.after_deletion("nightly")
    await purged(slow)
    assert await counts(database) == PURGED


async def test_a_stalled_purge_does_not_count_for_a_later_deletion(slow, other, relay, database):
    sync, reached, go_on = slow.control.sync, asyncio.Event(), asyncio.Event()

    async def stall():
        reached.set()
        await go_on.wait()

    relay.before(("delete", "autonomous_runs"), stall)
    first = asyncio.create_task(sync.sync("nightly"))
    await reached.wait()
    await use(other, hourly(), "new")
    go_on.set()
    while not await sync.sync("nightly"):
        continue
    await first
    assert await counts(database) == dict.fromkeys(PURGED, 0)


@pytest.mark.parametrize("behind", ["a run", "a run and a skipped fire"])
async def test_a_stalled_fire_records_no_fire_that_ran_as_skipped(slow, other, relay, database, behind):
    start = now().replace(microsecond=0)
    task, runs = hourly(created_at=start, scheduled_since=start), other.runs.store
    *earlier, due = (start + HOUR * hours for hours in range(1, 3 if behind == "a run" else 4))
    for at in earlier:
        await other.triggers.firer.fire_due(task, at)
    waiting = await runs.get((await database.autonomous_runs.find_one({"state": "queued"}))["_id"])

    async def retried_elsewhere():
        await runs.save(waiting, lifecycle.finish(waiting, State.CANCELLED, None, None, now()))
        await other.triggers.firer.fire_due(task, due)

    async def after_its_look_at_the_queue():
        relay.before(("missed_since",), retried_elsewhere)

    relay.before(("started_at", "version"), retried_elsewhere if behind == "a run" else after_its_look_at_the_queue)
    await slow.triggers.firer.fire_due(task, due)
    assert [run["state"] async for run in database.autonomous_runs.find({"scheduled_for": due})] == ["queued"]
