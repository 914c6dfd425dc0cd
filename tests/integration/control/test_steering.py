"""Finding runs and steering them: a request does what its sender meant, once."""

import asyncio
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.agent import breaks, held
from tests.support.runs import store_old_run
from tests.support.users import GITHUB, MANUAL
from tests.support.waiting import eventually

NOON = datetime(2026, 7, 10, 12, tzinfo=UTC)


def new_key():
    return {"Idempotency-Key": str(uuid.uuid4())}


async def actions(owner):
    return [each["action"] for each in reversed(await owner.get("/audit"))]


async def test_run_now_with_one_key_makes_one_run_and_one_audit_entry(owner):
    task, key = await owner.create(), new_key()
    replies = await asyncio.gather(*(owner.call("POST", f"{task.path}/run", headers=key) for _ in range(6)))
    [run] = await task.runs()
    assert {each["run_id"] for each in replies} == {run["run_id"]}
    assert await actions(owner) == ["create_task", "run_task"]
    assert (await owner.request("POST", f"{task.path}/run", {"inputs": {"a": 1}}, headers=key)).status_code == 422


async def test_run_now_is_refused_for_a_task_that_has_changed_but_a_repeat_is_answered(owner):
    task = await owner.create()
    seen = {"If-Match": (await owner.request("GET", task.path)).headers["ETag"]}
    first = await owner.call("POST", f"{task.path}/run", headers=(keyed := seen | new_key()))
    await task.edit(prompt="Delete it all.")
    assert await owner.call("POST", f"{task.path}/run", headers=keyed) == first
    assert (await owner.request("POST", f"{task.path}/run", headers=seen)).status_code == 412
    assert len(await task.runs()) == 1


@pytest.mark.parametrize("caipes", [True, False])
async def test_a_follow_up_with_one_key_makes_one_run_which_its_parent_lists(owner, caipes):
    task, key = await owner.create(), new_key()
    parent = (await task.run())["run_id"]
    path = f"{task.path if caipes else ''}/runs/{parent}/follow-up"
    first = await owner.call("POST", path, {"user_text": "Why?"}, headers=key)
    message = (await task.called(2))[1].message
    assert ("Why?" in message, "Triage this." in message) == (True, caipes)
    await task.edit(enabled=False)
    assert await owner.call("POST", path, {"user_text": "Why?"}, headers=key) == first
    assert [each["run_id"] for each in await owner.get("/runs", parent_run_id=parent)] == [first["run_id"]]


async def test_cancel_and_resume_are_refused_unless_the_run_is_as_it_was_seen(owner, admin):
    run_id = (await (await owner.create(MANUAL, breaks())).run())["run_id"]
    seen = {"expected_state": "needs_review", "expected_attempts": 1}
    await admin.post(f"/runs/{run_id}/resume", seen)
    await owner.finished(run_id)  # in review again, for an attempt that the owner has not seen

    for action in ("cancel", "resume"):
        refused = await owner.request("POST", f"/runs/{run_id}/{action}", seen)
        assert (refused.status_code, f"resumed by {admin.email}" in refused.json()["detail"]) == (409, True)
    [result] = await owner.post("/runs/resume", {"run_ids": [run_id]} | seen)
    assert not result["resumed"]
    assert (await owner.request("POST", f"/runs/{run_id}/cancel", {"expected": "failed"})).status_code == 422
    assert (await owner.post(f"/runs/{run_id}/cancel", seen | {"expected_attempts": 2}))["state"] == "cancelled"


async def test_simultaneous_cancellations_and_decisions_are_each_recorded_once(owner, gate):
    task = await owner.create(MANUAL, held(gate), playbook=await owner.publish({"prompt": "Go.", "approval": True}))
    approval = await owner.approval_of(run_id := await task.start())
    await asyncio.gather(*(owner.decide(approval, "approve") for _ in range(6)))
    await task.called()
    await asyncio.gather(*(owner.post(f"/runs/{run_id}/cancel") for _ in range(6)))
    assert (await actions(owner))[-3:] == ["run_task", "decide_approval", "cancel_run"]


async def test_runs_are_found_by_task_period_and_id_among_ones_own(service, owner):
    ours, other = await owner.create(), await owner.create()
    early, late = [await store_old_run(ours, NOON + timedelta(hours=each)) for each in (0, 1)]
    shouted = await store_old_run(other, NOON, owner_id=owner.email.upper())

    async def found(user=owner, **filters):
        return [each["run_id"] for each in await user.get("/runs", **filters)]

    assert await found(task_id=ours.id) == [late, early]
    assert await found(task_id=ours.id, until=(NOON + timedelta(hours=1)).isoformat()) == [early]
    assert await found(search=f" {shouted[:8]} ") == await found(task_id=other.id) == [shouted]
    assert await found(search=late) == [late]
    assert await found(search=".*.*") == []
    assert await found(service.user(), search=late) == await found(service.user(), task_id=ours.id) == []
    assert (await owner.request("GET", "/runs?search=ab")).status_code == 422


async def test_a_queued_run_says_why_it_waits_and_what_was_delivered(owner):
    task = await owner.create(GITHUB, playbook=await owner.publish({"prompt": "Go.", "approval": True}))
    first, second = await task.accept(), await task.accept()
    await owner.approval_of(first)
    run = await owner.get(f"/runs/{second}")
    assert run["waiting"] == {"message": "An earlier run of the task waits for an approval.", "behind_run_id": first}
    assert (await owner.get(f"{task.path}/deliveries/{run['delivery']['id']}"))["event"] == run["delivery"]["event"]
    await owner.post(f"{task.path}/pause")

    async def tells_of_the_pause():
        return f"Paused by {owner.email}" in (await owner.get(f"/runs/{second}"))["waiting"]["message"]

    await eventually(tells_of_the_pause, "the edit to hold on this replica")


async def test_the_time_that_a_run_took_leaves_out_its_waits(owner):
    task = await owner.create()
    run_id = (await task.run())["run_id"]
    waited = {"started_at": NOON, "attempts.0.started_at": NOON, "attempts.0.running_seconds": 3}
    await owner.deployment.database.autonomous_runs.update_one({"_id": run_id}, {"$set": waited})
    await store_old_run(task, NOON - timedelta(days=1))
    assert [each["running_seconds"] for each in await task.runs()] == [2, 3]
