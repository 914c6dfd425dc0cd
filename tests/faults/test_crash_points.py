"""A crash between each pair of writes, in admission and in completion."""

import asyncio

import httpx
import pytest

from app.kit.ids import chat_thread_id
from tests.support.agent import revoked
from tests.support.intercepting import InterceptingRelay
from tests.support.users import GITHUB
from tests.support.waiting import eventually


async def test_a_crash_during_admission_hides_no_delivery(relay, launch):
    service = await launch(apis=0)
    api = await service.add_api(MONGODB_URI=f"mongodb://{relay.address}")
    owner = service.user()
    task = await owner.create(GITHUB)

    async def crash(delivery, after_writes):
        relay.stick((delivery,), after_writes=after_writes)
        sending = asyncio.create_task(task.deliver(delivery=delivery))
        await eventually(lambda: (delivery,) in relay.stuck)
        await api.kill()
        with pytest.raises(httpx.TransportError):
            await sending
        await api.start()

    await crash("claimed-only", after_writes=1)
    assert await task.runs() == []
    await owner.run_in(await task.accept(delivery="claimed-only"), "success")

    await crash("never-signalled", after_writes=2)
    await task.called(2)  # with no retry by the sender
    retry = await task.deliver(delivery="never-signalled")
    assert (retry.status_code, retry.json()["run_id"]) == (200, (await task.runs())[-1]["run_id"])
    assert len(await task.runs()) == 2


async def test_a_crash_during_completion_repeats_no_call_and_skips_no_hook(relay, launch):
    service = await launch(CHAT_HISTORY_PUBLISH_ENABLED="true", workers=0)
    owner = service.user()
    # A refused scheduled task has the most hooks.
    writes = ["lease", "result", "task disabled", "chat thread", "chat messages", "finalized"]
    tasks, runs = {}, {}
    for count, write in enumerate(writes, 1):
        task = tasks[write] = await owner.create({"type": "interval", "hours": 1}, revoked())
        await task.synced()
        runs[write] = await task.start()
        relay.stick(marks := (runs[write], task.id), after_writes=count)
        worker = await service.add_worker(MONGODB_URI=f"mongodb://{relay.address}")
        await eventually(lambda marks=marks: marks in relay.stuck)
        await worker.kill()
    await service.add_worker()

    assert (await owner.finished(runs["lease"]))["state"] == "needs_review"
    assert tasks["lease"].calls == []
    for write in writes[1:]:
        task = tasks[write]
        await eventually(
            lambda write=write: service.database.autonomous_runs.find_one({"_id": runs[write], "in_line": False})
        )
        assert (await owner.finished(runs[write]))["reason"] == "access_revoked"
        assert (len(task.calls), (await task.read())["enabled"]) == (1, False), write
        published = {"conversation_id": chat_thread_id(task.id), "metadata.run_id": runs[write]}
        assert await service.database.messages.count_documents(published) == 2, write


async def test_a_duplicate_that_needs_no_room_is_still_acknowledged_only_after_a_write(relay, launch):
    service = await launch(apis=0, workers=0)
    await service.add_api(MONGODB_URI=f"mongodb://{relay.address}", WEBHOOK_MAX_PENDING_PER_TASK="1")
    task = await service.user().create(GITHUB)
    relay.stick(marks := (await task.accept(delivery="first"),), after_writes=1)
    assert ((await task.deliver(delivery="first")).status_code, marks in relay.stuck) == (200, True)


async def test_a_run_that_temporal_hears_of_but_mongodb_never_stores_calls_no_agent(servers, launch):
    service = await launch(apis=0)
    async with InterceptingRelay(servers.mongodb_uri).serving() as relay:
        api = await service.add_api(MONGODB_URI=f"mongodb://{relay.address}")
        owner = service.user()
        task = await owner.create(GITHUB)
        await service.reconciled()

        async def cut():
            relay.cut()

        async def has_looked():
            events = (await task.workflow.fetch_history()).events
            return any(each.HasField("workflow_execution_update_completed_event_attributes") for each in events)

        relay.before(("insert", "autonomous_runs", "never-stored"), cut)
        sending = asyncio.create_task(task.deliver(delivery="never-stored"))
        await eventually(has_looked)
        await api.kill()
        await asyncio.gather(sending, return_exceptions=True)
    await service.add_api()
    assert (await task.runs(), task.calls) == ([], [])
    await owner.run_in(await task.accept(delivery="never-stored"), "success")
    assert len(task.calls) == 1
