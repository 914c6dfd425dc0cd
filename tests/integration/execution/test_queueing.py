"""Debounce and concurrency."""

import asyncio

import pytest

from tests.support.agent import held, says
from tests.support.users import GITHUB, context_of, task_body
from tests.support.waiting import eventually

BY_PULL_REQUEST = {"key": "number", "limit": 2}


def seen(task):
    return [context_of(call)["data"] for call in task.calls]


async def test_twenty_pushes_to_one_pull_request_cost_one_agent_run(owner):
    task = await owner.create(GITHUB | {"debounce": {"key": "number", "seconds": 3}})
    pushes = await asyncio.gather(*(task.accept({"number": 1, "push": push}) for push in range(19)))
    last, other = await task.accept({"number": 1, "push": 19}), await task.accept({"number": 2})

    assert [(await owner.finished(run_id))["state"] for run_id in (last, other)] == ["success", "success"]
    assert seen(task) == [{"number": 1, "push": 19}, {"number": 2}]
    skipped = {run["run_id"]: (run["reason"], run["superseded_by"]) for run in await task.runs(state="skipped")}
    assert skipped == dict.fromkeys(pushes, ("superseded", last))


async def test_a_key_that_is_never_quiet_holds_up_no_other_and_still_runs_by_its_longest_wait(owner):
    task = await owner.create(GITHUB | {"debounce": {"key": "number", "seconds": 2, "max_wait_seconds": 5}})
    first = await task.accept({"number": 1, "push": 0})
    await task.accept({"number": 2})
    pushes = [first]

    async def push_until_it_runs():
        pushes.append(await task.accept({"number": 1, "push": len(pushes)}))
        return len(task.calls) >= 2

    await eventually(push_until_it_runs)

    assert [data["number"] for data in seen(task)[:2]] == [2, 1]
    assert (await owner.get(f"/runs/{first}"))["superseded_by"] == pushes[seen(task)[1]["push"]]
    await task.delete()


async def test_keys_run_side_by_side_up_to_the_limit_and_each_in_order(service, owner, gate):
    task = await owner.create(GITHUB, held(gate), concurrency=BY_PULL_REQUEST)
    sent = [{"number": number, "push": push} for number in (1, 2, 3) for push in (1, 2)]
    runs = [await task.accept(body) for body in sent]
    await task.called(2)
    assert sorted(data["number"] for data in seen(task)) == [1, 2]

    await task.workflow.terminate()  # like one that continues as new, its successor knows of no open call
    runs.append(await task.accept({"number": 4, "push": 1}))

    async def counted_again():
        running = (await task.workflow.describe()).status.name == "RUNNING"
        return running and len((await task.workflow.query("status"))["current_runs"]) == 2

    await eventually(counted_again)
    gate.set()

    assert {(await owner.finished(run_id))["state"] for run_id in runs} == {"success"}
    assert service.agent.peak([task.agent_id]) == 2
    for number in (1, 2, 3):
        earlier, later = (call for call in task.calls if context_of(call)["data"]["number"] == number)
        assert earlier.closed < later.opened
        assert context_of(earlier)["data"]["push"] == 1


@pytest.mark.parametrize(
    ("before", "after"),
    [(None, BY_PULL_REQUEST), (BY_PULL_REQUEST, None), (BY_PULL_REQUEST, {"key": "[number]", "limit": 2})],
)
async def test_an_edit_of_concurrency_lets_no_run_overtake_or_overlap(service, owner, gate, before, after):
    task = await owner.create(GITHUB, held(gate), says("Done."), concurrency=before)
    runs = [await task.accept({"number": 1, "push": push}) for push in (1, 2)]
    await task.called()
    await task.edit(concurrency=after)
    runs.append(await task.start())  # unlike a delivery, it sees the edit at once

    async def noticed():
        return (await task.workflow.query("status"))["queued"] == 2

    await eventually(noticed)
    gate.set()

    finished = [await owner.finished(run_id) for run_id in runs]
    assert [call.body["conversation_id"] for call in task.calls] == [run["execution_context_id"] for run in finished]
    assert service.agent.peak([task.agent_id]) == 1


@pytest.mark.parametrize(
    ("trigger", "fields", "complaint"),
    [
        ({"debounce": {"key": "a[", "seconds": 1}}, {}, "debounce.key: not JMESPath"),
        ({"debounce": {"seconds": 9, "max_wait_seconds": 8}}, {}, "max_wait_seconds: must be at least the quiet time"),
        ({"debounce": {"seconds": 9}}, {"max_queue_seconds": 9}, "below max_queue_seconds"),
        ({}, {"concurrency": {"key": "a[", "limit": 2}}, "concurrency.key: not JMESPath"),
        ({}, {"concurrency": {"key": "a", "limit": 0}}, "concurrency.limit"),
    ],
)
async def test_settings_that_could_not_work_are_refused(owner, trigger, fields, complaint):
    reply = await owner.request("POST", "/tasks", task_body(GITHUB | trigger, **fields))
    assert reply.is_client_error
    assert complaint in reply.text


async def test_a_run_behind_an_older_partition_starts_even_if_its_signal_is_lost(service, owner):
    task = await owner.create(playbook=await owner.publish({"prompt": "Go.", "approval": True}))
    ahead = await task.start()
    await owner.approval_of(ahead)
    await task.edit(playbook=None, concurrency=BY_PULL_REQUEST)
    behind = await task.start()
    await service.reconciled()  # which signals for it once, in vain
    await service.database.autonomous_runs.delete_one({"_id": ahead})
    await owner.run_in(behind, "success")
