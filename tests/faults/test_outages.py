"""Servers and workers going away, one at a time."""

import asyncio
import os
import shutil
import signal
from datetime import timedelta

from app.kit.clock import now
from tests.support.agent import fails, held, says
from tests.support.deployment import temporal_client
from tests.support.relay import Relay
from tests.support.users import GITHUB, context_of
from tests.support.waiting import eventually

EVERY_SECOND = {"type": "interval", "seconds": 1}


async def test_without_mongodb_no_delivery_is_acknowledged_or_lost_and_no_run_fails(servers, launch, gate):
    service = await launch(workers=2, LEASE_SECONDS="2")
    owner = service.user()
    finishes_during = await owner.create(GITHUB, held(during := asyncio.Event()))
    outlasts = await owner.create(GITHUB, held(gate))
    runs = [await task.accept() for task in (finishes_during, outlasts)]
    await asyncio.gather(finishes_during.called(), outlasts.called())

    os.kill(servers.mongodb.pid, signal.SIGSTOP)  # a server that hangs, and then one that is gone
    hung = asyncio.create_task(outlasts.deliver())
    await eventually(lambda: "mongodb_unavailable" in service.logs())
    await servers.mongodb.kill()
    during.set()
    refusals = await asyncio.gather(hung, outlasts.deliver(), owner.request("GET", "/tasks"))
    outage = 503, {"detail": "MongoDB is unavailable. Try again shortly."}
    assert [(reply.status_code, reply.json()) for reply in refusals] == [outage] * 3
    probes = [await service.http.get(f"{service.urls[0]}/{probe}") for probe in ("health", "ready")]
    assert [reply.status_code for reply in probes] == [200, 503]

    await servers.mongodb.start()
    await eventually(lambda: service.database.autonomous_runs.find_one({"_id": runs[0], "state": "success"}))
    gate.set()
    await owner.run_in(runs[1], "success")
    assert (len(finishes_during.calls), len(await outlasts.called(3)), len(await outlasts.runs())) == (1, 3, 3)


async def test_without_temporal_work_is_accepted_and_edits_leave_no_ghost_fire(servers, launch):
    service = await launch()
    owner = service.user()
    hook = await owner.create(GITHUB)
    disabled, deleted, slowed, kept = [await owner.create(EVERY_SECOND) for _ in range(4)]
    await servers.temporal.kill()

    delivered = await hook.accept()
    assert (await service.http.get(f"{service.urls[0]}/ready")).status_code == 200
    created, *_ = await asyncio.gather(
        owner.create(EVERY_SECOND),
        disabled.edit(enabled=False),
        deleted.delete(),
        slowed.edit(trigger={"type": "interval", "hours": 1}),
    )
    edited_at = now()
    await asyncio.sleep(2)  # the outage's length is the input: tasks that fire every second must miss two fires
    await servers.temporal.start()

    await owner.run_in(delivered, "success")
    await created.called()
    stretch = {"task_id": kept.id, "state": "skipped", "missed_count": {"$gte": 2}}
    await eventually(lambda: service.database.autonomous_runs.find_one(stretch), "one record of the missed fires")
    await service.reconciled()
    ghosts = {"task_id": {"$in": [disabled.id, deleted.id, slowed.id]}, "queued_at": {"$gt": edited_at}}
    assert await service.database.autonomous_runs.count_documents(ghosts) == 0
    assert (await slowed.schedule.describe()).schedule.spec.intervals[0].every == timedelta(hours=1)


async def test_a_run_resumed_while_temporal_is_down_joins_the_back_of_the_queue(servers, launch, gate):
    owner = (await launch()).user()
    task = await owner.create(GITHUB, held(gate, fails("No.")), says("Yes."))
    resumed, _ = await task.accept({"n": 1}), await task.accept({"n": 2})
    await task.called()
    await servers.temporal.kill()
    gate.set()
    await owner.run_in(resumed, "failed")
    await owner.post(f"/runs/{resumed}/resume")
    await servers.temporal.start()
    assert [context_of(call)["data"]["n"] for call in await task.called(3)] == [1, 2, 1]


async def test_a_worker_cut_off_from_temporal_finishes_and_does_not_overlap_with_its_successor(servers, launch, gate):
    service = await launch(workers=0)
    owner = service.user()
    task = await owner.create(GITHUB, held(gate), says("Second."))
    async with Relay(servers.temporal_address).serving() as relay:
        await service.add_worker(TEMPORAL_ADDRESS=relay.address)
        first, second = await task.accept(), await task.accept()
        await task.called()
        relay.cut()
        await service.add_worker()

        async def handed_on():
            activities = (await task.workflow.describe()).raw_description.pending_activities
            return any(each.attempt > 1 and each.HasField("last_heartbeat_time") for each in activities)

        await eventually(handed_on)
        # Once the lease has been renewed a whole lifetime from now, the successor has had its chance to get it wrong.
        outlived = {"$gt": now() + 2 * timedelta(seconds=float(service.env["LEASE_SECONDS"]))}
        await eventually(
            lambda: service.database.autonomous_runs.find_one({"_id": first, "lease.expires_at": outlived})
        )
        assert len(task.calls) == 1
        gate.set()
        await owner.run_in(second, "success")
    assert (await owner.finished(first))["state"] == "success"
    assert (len(task.calls), service.agent.peak([task.agent_id])) == (2, 1)


async def test_a_killed_workers_run_needs_review_unless_it_is_read_only(launch, gate):
    service = await launch()
    owner = service.user()
    writing = await owner.create(GITHUB, held(gate), says("Next."))
    reading = await owner.create(GITHUB, held(gate), says("Again."), read_only=True)
    uncertain, behind, repeated = await writing.accept(), await writing.accept(), await reading.accept()
    await asyncio.gather(writing.called(), reading.called())
    await service.workers[0].kill()
    await service.add_worker()

    await owner.run_in(behind, "success")
    assert (await owner.finished(uncertain))["state"] == "needs_review"
    assert len((await owner.run_in(repeated, "success"))["attempts"]) == 2
    assert (len(writing.calls), len(reading.calls)) == (2, 2)


async def test_a_worker_that_is_told_to_stop_finishes_its_runs_first(launch, gate):
    service = await launch(WORKER_DRAIN_SECONDS="60")
    owner = service.user()
    task = await owner.create(GITHUB, held(gate))
    first, second = await task.accept(), await task.accept()
    await task.called()
    os.kill(service.workers[0].pid, signal.SIGTERM)
    await eventually(lambda: "worker_draining" in service.logs())
    gate.set()
    assert await service.workers[0].wait() == 0
    assert [(await owner.get(f"/runs/{run_id}"))["state"] for run_id in (first, second)] == ["success", "queued"]

    task = await owner.create(GITHUB, held(asyncio.Event()))
    impatient = await service.add_worker(WORKER_DRAIN_SECONDS="0")
    await owner.run_in(second, "success")
    cut_short = await task.accept()
    await task.called()
    await impatient.stop()
    assert (await owner.get(f"/runs/{cut_short}"))["state"] == "needs_review"


async def test_losing_temporals_database_loses_no_task_and_no_queued_run(servers, launch):
    service = await launch(temporal=await temporal_client(servers.temporal_address))
    owner = service.user()
    hook, timed = await owner.create(GITHUB), await owner.create({"type": "interval", "hours": 1})
    await servers.temporal.kill()
    queued = [await hook.accept() for _ in range(2)]
    shutil.rmtree(data := servers.temporal.log.parents[1] / "temporal")
    data.mkdir()
    await servers.temporal.start()

    for run_id in queued:
        await owner.run_in(run_id, "success")
    await service.reconciled()
    assert (await timed.workflow.describe()).status.name == "RUNNING"
    assert (await timed.schedule.describe()).info.next_action_times
    await service.workers[0].kill()
    await service.temporal.get_schedule_handle("reconciler.autonomous-agents").delete()
