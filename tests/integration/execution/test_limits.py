"""The seven WEBHOOK_MAX_* limits, across two API processes and two workers."""

import asyncio
import json
from collections import Counter
from datetime import timedelta

import pytest

from app.kit.clock import now
from tests.support.agent import held
from tests.support.deployment import SHARED_SECRET, deploy
from tests.support.events import wait_step
from tests.support.users import GITHUB, github_headers
from tests.support.waiting import eventually

# Under a limit of ten a replica counts for every delivery, so those sent one after another meet the limits exactly.
LIMITS = {
    "WEBHOOK_MAX_PAYLOAD_BYTES": "400",
    "WEBHOOK_MAX_PENDING_PER_TASK": "3",
    "WEBHOOK_MAX_PENDING_PER_OWNER": "5",
    "WEBHOOK_MAX_PENDING_GLOBAL": "9",
    "WEBHOOK_MAX_PENDING_PAYLOAD_BYTES_GLOBAL": "1000",
    "WEBHOOK_MAX_CONCURRENT_PER_OWNER": "2",
    "WEBHOOK_MAX_CONCURRENT_GLOBAL": "3",
}


@pytest.fixture(scope="module")
async def service(servers, tmp_path_factory):
    settings = LIMITS | {"WEBHOOK_SECRET": SHARED_SECRET}
    async with deploy(servers, tmp_path_factory.mktemp("limits"), apis=2, workers=2, **settings) as deployment:
        yield deployment


@pytest.fixture(autouse=True)
async def _nothing_left_pending(admin):
    yield
    await asyncio.gather(*(admin.call("DELETE", f"/tasks/{task['id']}") for task in await admin.get("/tasks")))


async def holding(owner):
    """A task whose deliveries stay pending."""
    task = await owner.create(GITHUB)
    await owner.post(f"{task.path}/pause")
    return task


async def busy(owner):
    """A task whose deliveries stay pending although nothing holds them."""
    return await owner.create(GITHUB, held(asyncio.Event()))


async def fill(task, count, size=2):
    return [await task.accept(b"x" * size) for _ in range(count)]


async def assert_refused(task, cause, size=2):
    for _ in task.owner.deployment.apis:
        reply = await task.deliver(b"x" * size, delivery="refused")
        assert (reply.status_code, reply.headers["Retry-After"]) == (429, "1")
        assert cause in reply.json()["detail"]


async def running(owner, gate):
    task = await owner.create(GITHUB, held(gate))
    run_id = await task.accept()
    await task.called()
    return run_id


async def waiting_for_a_slot(owner, gate):
    task = await owner.create(GITHUB, held(gate))
    run_id = await task.accept()
    demand = owner.deployment.database.autonomous_slot_demand
    await eventually(lambda: demand.find_one({"wants.lane": task.id}), "the run to ask for a slot")
    return task, run_id


async def test_a_body_may_be_as_large_as_the_limit_and_no_larger(owner):
    task = await holding(owner)
    assert [(await task.deliver(b"x" * size)).status_code for size in (401, 401, 400)] == [413, 413, 202]


async def test_a_full_task_refuses_without_a_claim_and_takes_the_retry_later(owner, service, gate):
    task = await owner.create(GITHUB, held(gate))
    run_ids = await fill(task, 3)
    await task.called()  # a running delivery counts too
    await assert_refused(task, "The task has too many deliveries")
    assert await service.database.trigger_instances.count_documents({"task_id": task.id}) == len(await task.runs()) == 3

    gate.set()
    await owner.finished(run_ids[0])
    assert (await owner.finished(await task.accept(delivery="refused")))["state"] == "success"


async def test_a_full_task_still_answers_duplicates_and_pings(owner):
    task = await holding(owner)
    first = await task.accept(delivery="first")
    await fill(task, 2)
    for _ in range(2):
        again = await task.deliver(delivery="first")
        assert (again.status_code, again.json()["run_id"]) == (200, first)
    assert (await task.deliver(event="ping")).status_code == 200


async def test_follow_ups_count_as_deliveries_and_manual_runs_apart_from_them(owner):
    task = await holding(owner)
    parent, *_ = await fill(task, 3)
    body = json.dumps({"parent_run_id": parent, "user_text": "Why?"}).encode()
    assert (await task.send(body, github_headers(body, SHARED_SECRET), "/follow-up")).status_code == 429
    assert (await owner.request("POST", f"{task.path}/runs/{parent}/follow-up", {"user_text": "?"})).status_code == 429
    assert [(await owner.request("POST", f"{task.path}/run")).status_code for _ in range(4)] == [200, 200, 200, 429]


async def test_an_owners_tasks_share_one_limit_and_all_owners_another(owner, service):
    await fill(await busy(owner), 3)
    second = await busy(service.user(owner.email.partition("@")[0].upper()))
    await fill(second, 2)
    await assert_refused(second, "owner has too many deliveries")

    await fill(await busy(service.user()), 3)
    last = await busy(service.user())
    await fill(last, 1)
    await assert_refused(last, "The service has too many deliveries")
    await second.delete()
    await fill(last, 2)


async def test_an_owner_can_hold_only_half_of_the_byte_budget(service):
    first, second, third = [await busy(service.user()) for _ in range(3)]
    await fill(first, 2, size=250)
    await assert_refused(first, "owner has too many bytes", size=1)
    await fill(second, 1, size=400)
    await assert_refused(third, "The service has too many bytes", size=101)
    await fill(third, 1, size=100)


async def test_paused_tasks_take_no_room_from_any_other_and_are_still_bounded(owner, service):
    paused = [await holding(owner) for _ in range(4)]
    for task in paused:
        await fill(task, 2, size=240)
        await assert_refused(task, "The task has too many bytes", size=21)
        await fill(task, 1)
        await assert_refused(task, "The task has too many deliveries")

    await fill(await busy(service.user()), 1, size=400)
    await fill(await busy(owner), 3)
    await fill(last := await busy(owner), 2)
    await assert_refused(last, "owner has too many deliveries")
    await fill(await holding(owner), 3)  # nor do the others take any from them


@pytest.mark.parametrize("step", [{"prompt": "Deploy.", "approval": True}, wait_step("never", "x")])
async def test_a_queue_that_waits_for_a_person_or_an_event_takes_no_room_from_any_other(owner, service, step):
    playbook = await owner.publish(step)
    waiting = {"$or": [{"state": "waiting_approval"}, {"not_before": {"$ne": None}}]}
    for _ in range(2):
        first = await (task := await owner.create(GITHUB, playbook=playbook)).accept()
        await eventually(lambda first=first: service.database.autonomous_runs.find_one(waiting | {"_id": first}))
        await fill(task, 2)
    await fill(await busy(owner), 3)


async def test_held_tasks_share_higher_limits_that_bind_no_other_task(owner, service):
    for _ in range(10):
        await fill(await holding(owner), 2, size=250)
    await assert_refused(await holding(owner), "owner has too many bytes waiting (the limit for held tasks is 5000)")
    await fill(await busy(owner), 2, size=250)
    await fill(await holding(service.user()), 2, size=250)


async def test_tasks_whose_agents_hang_take_no_room_from_any_other(owner, service):
    hung = [await busy(owner), await busy(owner)]
    run_ids = [*await fill(hung[0], 3), *await fill(hung[1], 2)]
    await asyncio.gather(*(task.called() for task in hung))
    await assert_refused(healthy := await busy(owner), "owner has too many deliveries")

    long_ago = {"$set": {"queued_at": now() - timedelta(minutes=6)}}
    await service.database.autonomous_runs.update_many({"_id": {"$in": run_ids}}, long_ago)
    await fill(healthy, 3)


async def test_an_owner_who_resumes_full_tasks_takes_no_room_from_other_owners(owner, service):
    tasks = [await busy(owner) for _ in range(4)]
    for task in tasks:
        await owner.post(f"{task.path}/pause")
        await fill(task, 3)
    for task in tasks:
        await owner.post(f"{task.path}/resume")

    await fill(await busy(service.user()), 3)
    await fill(last := await busy(service.user()), 1)  # the first owner's twelve count as their limit of five
    await assert_refused(last, "The service has too many deliveries")


async def test_deliveries_that_the_rollout_holds_take_no_room_from_a_canary(launch):
    rollout = {"AUTOMATION_RUNTIME_MODE": "canary", "AUTOMATION_CANARY_WORKSPACE_IDS": "canary@example.com"}
    deployment = await launch(workers=0, **LIMITS, **rollout)
    for name in ("held", "held", "held", "held", "canary"):
        await fill(task := await deployment.user(name).create(GITHUB), 3)
        await assert_refused(task, "The task has too many deliveries")


async def test_a_flood_overshoots_a_pending_limit_by_at_most_a_tenth_for_each_further_replica(launch):
    deployment = await launch(apis=2, workers=0, WEBHOOK_MAX_PENDING_PER_TASK="40")
    task = await deployment.user().create(GITHUB)
    answers = Counter(reply.status_code for reply in await asyncio.gather(*(task.deliver() for _ in range(100))))
    assert answers.keys() == {202, 429}
    assert 40 <= answers[202] <= 44
    assert await deployment.database.trigger_instances.count_documents({}) == len(await task.runs()) == answers[202]


async def test_concurrency_limits_are_reached_and_never_passed(service, gate):
    owners = [service.user(), service.user()]
    tasks = [[await owner.create(GITHUB, held(gate)) for _ in range(4)] for owner in owners]
    everyones = [*tasks[0], *tasks[1]]
    run_ids = await asyncio.gather(*(task.accept() for task in tasks[0]))
    await eventually(lambda: sum(len(task.calls) for task in tasks[0]) >= 2, "the first owner's slots to fill")
    run_ids += await asyncio.gather(*(task.accept() for task in tasks[1]))
    await eventually(lambda: sum(len(task.calls) for task in everyones) >= 3, "all slots to fill")
    for task in everyones:
        run_ids += [await task.start(), await task.start()]

    gate.set()
    admin = service.user(admin=True)
    assert {(await admin.finished(run_id))["state"] for run_id in run_ids} == {"success"}
    assert sum(len(task.calls) for task in everyones) == len(run_ids)
    assert service.agent.peak(task.agent_id for task in everyones) == 3
    assert max(service.agent.peak(task.agent_id for task in own) for own in tasks) == 2


async def test_a_freed_slot_goes_to_the_owner_with_the_fewest(owner, service, gate):
    first_done = asyncio.Event()
    await running(service.user(), first_done)
    await running(service.user(), gate)
    await running(owner, gate)
    earlier, earlier_run = await waiting_for_a_slot(owner, gate)
    later, _ = await waiting_for_a_slot(service.user(), gate)

    first_done.set()
    await eventually(lambda: earlier.calls or later.calls, "the slot to be handed on")
    assert (len(earlier.calls), len(later.calls)) == (0, 1)
    gate.set()
    assert (await owner.finished(earlier_run))["state"] == "success"


async def test_a_dead_workers_slots_come_back(owner, service, gate):
    lost = [await running(owner, gate) for _ in range(2)]
    task = await owner.create(GITHUB)
    await asyncio.gather(*(worker.kill() for worker in service.workers))
    run_id = await task.accept()
    await asyncio.gather(*(worker.start() for worker in service.workers))

    assert (await owner.finished(run_id))["state"] == "success"
    assert [(await owner.finished(each))["state"] for each in lost] == ["needs_review"] * 2


async def test_limits_are_exact_in_one_process_whichever_of_them_was_counted_last(launch):
    limits = {"WEBHOOK_MAX_PENDING_PER_TASK": "20", "WEBHOOK_MAX_PENDING_PER_OWNER": "50"}
    deployment = await launch(workers=0, WEBHOOK_MAX_PENDING_GLOBAL="80", **limits)
    first, second = deployment.user(), deployment.user()
    tasks = [await owner.create(GITHUB) for owner in (first, first, first, second, second)]

    async def flood(task):
        return sum(reply.status_code == 202 for reply in await asyncio.gather(*(task.deliver() for _ in range(25))))

    assert [await flood(task) for task in tasks] == [20, 20, 10, 20, 10]


async def test_byte_limits_are_exact_in_one_process_whichever_of_them_was_counted_last(launch):
    deployment = await launch(workers=0, WEBHOOK_MAX_PENDING_PAYLOAD_BYTES_GLOBAL="8000")
    tasks = [await deployment.user().create(GITHUB) for _ in range(3)]

    async def trickle(task, count):
        return [(await task.deliver(b"x" * 100)).status_code for _ in range(count)].count(202)

    assert [await trickle(task, count) for task, count in zip(tasks, (60, 15, 60), strict=True)] == [40, 15, 25]


async def test_a_full_task_is_still_full_when_it_has_been_handed_over(launch):
    deployment = await launch(workers=0, WEBHOOK_MAX_PENDING_PER_TASK="20")
    task, admin = await deployment.user().create(GITHUB), deployment.user(admin=True)
    await fill(task, 20)
    await admin.call("PUT", f"{task.path}/owner", {"owner_id": admin.email, "owner_sub": admin.subject})
    await assert_refused(task, "The task has too many deliveries")
