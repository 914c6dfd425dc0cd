"""CloudEvents: the tasks that they start and the steps that wait for them."""

import asyncio
import json

import pytest

from app.kit.clock import now
from app.runs.storage.listeners import LISTENS_AFTER_FAILING
from tests.support.agent import fails, held, says
from tests.support.events import STRUCTURED, emit, on, send, wait_step
from tests.support.users import GITHUB, MANUAL, context_of
from tests.support.waiting import eventually


async def asleep(owner, run_id, step):
    async def waiting():
        run = await owner.get(f"/runs/{run_id}")
        return run["reason"] == "waiting_for_event" and run["step"] == step and run["not_before"] and run

    return await eventually(waiting, "the run to wait")


async def test_an_event_starts_each_of_its_senders_matching_tasks_once(service, owner, admin):
    plain = await owner.create(on("build.failed", input_mappings={"job": "job"}))
    picky = await owner.create(on("build.failed", condition="branch == 'main'"))
    broken = await owner.create(on("build.failed", condition="abs(job) > `1`"))
    await owner.create(on("build.failed"), enabled=False)
    await owner.create(on("build.passed"))
    await service.user().create(on("build.failed"))
    data = {"job": "lint", "branch": "topic"}

    assert await emit(admin, "build.failed", data, id="1") == {}
    copies = await asyncio.gather(*(emit(owner, "build.failed", data, id="1") for _ in range(4)))

    assert all(copy.keys() == {plain.id, picky.id, broken.id} for copy in copies)
    assert sorted(copy[plain.id]["outcome"] for copy in copies) == ["accepted", *["duplicate"] * 3]
    assert [copies[0][task.id]["outcome"] for task in (picky, broken)] == ["filtered", "rejected"]
    (run_id,) = {copy[plain.id]["run_id"] for copy in copies}
    run = await owner.finished(run_id)
    assert (run["state"], run["trigger"], run["inputs"]) == ("success", "event", {"job": "lint"})
    assert [context_of(call) for call in plain.calls] == [{"source": "/tests", "event": "build.failed", "data": data}]
    assert (await emit(owner, "build.failed", data, id="1", source="/other"))[plain.id]["outcome"] == "accepted"


async def test_a_disabled_task_logs_the_event_that_it_missed_for_one_replay(owner):
    task = await owner.create(on("build.failed"), enabled=False)
    assert await emit(owner, "build.failed", {"job": "lint"}, id="1") == {}
    [missed] = await owner.get(f"{task.path}/deliveries")
    assert (missed["outcome"], missed["reason"]) == ("rejected", "The task was disabled.")

    await task.edit(enabled=True)
    replayed = await owner.post(f"{task.path}/deliveries/{missed['id']}/replay")
    assert (await emit(owner, "build.failed", {"job": "lint"}, id="1"))[task.id]["run_id"] == replayed["run_id"]
    assert [context_of(call)["data"] for call in await task.called()] == [{"job": "lint"}]


async def test_binary_and_structured_mode_carry_the_same_event(service, owner):
    task = await owner.create(on("prüfung"))
    headers = {"ce-specversion": "1.0", "ce-id": "7", "ce-source": "/tests", "ce-type": "pr%C3%BCfung"}
    request = {"content": b'{"n": 1.10}', "headers": headers | {"Content-Type": "application/json"}}

    (first,) = (await owner.call("POST", "/events", **request))["tasks"]

    assert (await emit(owner, "prüfung", {}, id="7"))[task.id]["run_id"] == first["run_id"]
    assert '"n": 1.10' in (await task.called())[0].message
    assert (await service.http.post(owner.url("/events"), **request)).status_code == 401
    assert (await send(owner, "prüfung", {}, specversion="0.3")).status_code == 400
    assert (await owner.request("POST", "/events", content=b" " * (2**20 + 1), headers=STRUCTURED)).status_code == 413


async def test_a_step_waits_for_its_owners_event_and_holds_its_place(service, owner):
    steps = ["Ask.", wait_step("review.done", "{{ steps.step 1.result }}"), "Act on {{ steps.step 2.result }}"]
    task = await owner.create(MANUAL, says("41\n"), playbook=await owner.publish(*steps))
    first, second = await task.start(), await task.start()
    assert (await asleep(owner, first, 1))["state"] == "queued"
    assert "lease" not in await service.database.autonomous_runs.find_one({"_id": first})

    await emit(service.user(), "review.done", {"review": {"id": 41}, "from": "a stranger"})
    await emit(owner, "review.done", {"review": {"id": 42}})
    await emit(owner, "review.begun", {"review": {"id": 41}})
    outcome = {"review": {"id": 41}, "verdict": "approved"}
    await emit(owner, "review.done", outcome)

    assert (await owner.finished(first))["state"] == "success"
    await asleep(owner, second, 1)  # the event is from before this run's start
    assert [call.message for call in task.calls] == ["Ask.", f"Act on {json.dumps(outcome)}", "Ask."]
    assert (await owner.post(f"/runs/{second}/cancel"))["state"] == "cancelled"


async def test_an_early_event_is_not_missed_and_ends_one_step_only(owner, gate):
    playbook = await owner.publish("Ask.", wait_step("review.done", "r"), wait_step("review.done", "r"))
    task = await owner.create(MANUAL, held(gate), playbook=playbook)
    run_id = await task.start()
    await task.called()
    for _ in range(2):
        assert (await send(owner, "review.done", {"review": {"id": "r"}, "round": 1}, id="1")).json()["kept_for_steps"]
    gate.set()

    await asleep(owner, run_id, 2)
    await emit(owner, "review.done", {"review": {"id": "r"}, "round": 2, "by": "Ольга"})

    run = await owner.finished(run_id)
    assert run["state"] == "success"
    assert [json.loads(step["result"])["round"] for step in run["steps"][1:]] == [1, 2]
    assert '"by": "Ольга"' in run["steps"][2]["result"]
    assert not (await send(owner, "review.done", {"review": {"id": "r"}})).json()["kept_for_steps"]


async def test_an_event_that_is_sent_again_reaches_a_step_that_was_not_listening(owner):
    task = await owner.create(
        MANUAL, fails("No."), says("Asked."), playbook=await owner.publish("Ask.", wait_step("done", "r"))
    )
    run_id = (await task.run())["run_id"]
    runs, long_ago = owner.deployment.database.autonomous_runs, {"$set": {"finished_at": now() - LISTENS_AFTER_FAILING}}
    await eventually(lambda: runs.find_one_and_update({"_id": run_id, "in_line": False}, long_ago), "the run to end")
    other = await owner.create(playbook=await owner.publish(wait_step("done", "absent", path="round")))
    await asleep(owner, await other.start(), 0)
    data = {"review": {"id": "r"}, "round": 1}
    await emit(owner, "done", data, id="1")  # kept, but only for the other run's path

    await owner.post(f"/runs/{run_id}/resume")
    await asleep(owner, run_id, 1)
    await emit(owner, "done", data, id="1")
    assert (await owner.finished(run_id))["state"] == "success"


async def test_a_wait_that_runs_out_fails_the_run_and_resuming_waits_again(owner):
    task = await owner.create(playbook=await owner.publish(wait_step("review.done", "r", timeout_seconds=1), "Act."))
    run = await task.run()
    assert (run["state"], run["reason"]) == ("failed", "event_timeout")

    await owner.post(f"/runs/{run['run_id']}/resume")

    run = await owner.finished(run["run_id"])
    assert (run["reason"], [attempt["number"] for attempt in run["attempts"]]) == ("event_timeout", [1, 2])
    assert task.calls == []


async def test_the_delivery_goes_to_the_first_agent_when_a_wait_comes_first(owner):
    task = await owner.create(GITHUB, playbook=await owner.publish(wait_step("review.done", "r"), "Act."))
    await asleep(owner, await task.accept({"number": 7}), 0)
    await emit(owner, "review.done", {"review": {"id": "r"}})
    assert context_of((await task.called())[0])["data"] == {"number": 7}


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        (wait_step("done", "1") | {"prompt": "Also this."}, "prompt: must be left out"),
        (wait_step("done", "1") | {"approval": True}, "approval: must be left out"),
        (wait_step("done", "{{ inputs.unknown }}"), "is unknown"),
        (wait_step("done", "1", path="a[0]"), "path"),
        ({}, "must not be blank"),
    ],
)
async def test_a_step_that_could_not_work_is_not_published(owner, step, complaint):
    draft = await owner.post("/playbooks", {"name": "Wait", "steps": [{"name": "wait"} | step]})
    reply = await owner.request("POST", f"/playbooks/{draft['id']}/publish")
    assert reply.status_code == 422
    assert complaint in reply.text
