"""`ETag` and `If-Match`: a change applies only to what its author saw."""

import asyncio

import pytest

from tests.support.users import GITHUB, task_body
from tests.support.waiting import eventually

PLAYBOOK = {"name": "Release", "steps": [{"name": "ship", "prompt": "Ship it."}]}
BOTH = pytest.mark.parametrize(
    ("kind", "body"), [("/tasks", task_body()), ("/playbooks", PLAYBOOK)], ids=["task", "playbook"]
)


def seen(reply):
    assert reply.is_success, reply.text
    return {"If-Match": reply.headers["ETag"]}


async def created(owner, kind, body):
    reply = await owner.request("POST", kind, body)
    return f"{kind}/{reply.json()['id']}", seen(reply)


@BOTH
async def test_of_simultaneous_edits_of_one_reading_only_one_is_made(owner, kind, body):
    path, read = await created(owner, kind, body)
    edits = (owner.request("PUT", path, body | {"name": f"Name {number}"}, headers=read) for number in range(6))
    made, *refused = sorted(await asyncio.gather(*edits), key=lambda reply: reply.status_code)
    assert [each.status_code for each in refused] == [412] * 5
    now = await owner.request("GET", path)
    assert (now.json()["name"], seen(now)) == (made.json()["name"], seen(made))


@BOTH
async def test_an_edit_and_a_deletion_of_one_reading_are_never_both_made(owner, kind, body):
    for _ in range(4):
        path, read = await created(owner, kind, body)
        replies = await asyncio.gather(
            owner.request("PUT", path, body | {"name": "Kept"}, headers=read),
            owner.request("DELETE", path, headers=read),
        )
        assert sum(each.is_success for each in replies) == 1
        assert (await owner.request("GET", path)).is_success == replies[0].is_success


async def test_nothing_is_done_to_a_task_from_a_stale_reading(owner, admin):
    path, stale = await created(owner, "/tasks", task_body())
    current = seen(await owner.request("PUT", path, task_body(enabled=False)))
    heir = {"owner_id": admin.email, "owner_sub": admin.subject}
    requests = [("POST", "/pause", None), ("POST", "/resume", None), ("PUT", "/owner", heir), ("DELETE", "", None)]
    for method, suffix, body in requests:
        assert (await admin.request(method, path + suffix, body, headers=stale)).status_code == 412, suffix
    assert (await owner.get(path))["paused"] is None
    await owner.call("DELETE", path, headers=current)


async def test_nothing_is_replayed_under_a_prompt_that_was_never_seen(owner):
    task = await owner.create(GITHUB | {"condition": "wanted"})
    await task.deliver()
    [delivery] = await eventually(lambda: owner.get(f"{task.path}/deliveries"))
    stale = seen(await owner.request("GET", task.path))
    await task.edit(prompt="Delete it all.", trigger=GITHUB | {"condition": None})

    one, many = f"{task.path}/deliveries/{delivery['id']}/replay", f"{task.path}/deliveries/replay"
    assert (await owner.request("POST", one, headers=stale)).status_code == 412
    assert (await owner.request("POST", many, {"delivery_ids": [delivery["id"]]}, headers=stale)).status_code == 412
    assert await task.runs() == []
    current = seen(await owner.request("GET", task.path))
    assert (await owner.request("POST", one, headers=current)).status_code == 202


async def test_a_pause_that_was_never_seen_is_not_ended(owner):
    path, _ = await created(owner, "/tasks", task_body())
    first, second = [{"since": (await owner.post(f"{path}/pause"))["paused"]["since"]} for _ in range(2)]
    assert (await owner.request("POST", f"{path}/resume", first)).status_code == 412
    assert (await owner.post(f"{path}/resume", second))["paused"] is None


async def test_a_stale_tab_cannot_publish_a_version_without_the_approval_that_another_added(owner):
    path, stale = await created(owner, "/playbooks", PLAYBOOK)
    gated = PLAYBOOK | {"steps": [PLAYBOOK["steps"][0] | {"approval": True}]}
    current = seen(await owner.request("PUT", path, gated, headers=stale))
    for method, suffix, body in [("PUT", "", PLAYBOOK), ("POST", "/publish", None), ("DELETE", "", None)]:
        assert (await owner.request(method, path + suffix, body, headers=stale)).status_code == 412
    assert await owner.get(f"{path}/versions") == []
    assert (await owner.call("POST", f"{path}/publish", headers=current))["steps"][0]["approval"]
    assert seen(await owner.request("GET", path)) == current


async def test_the_services_own_bookkeeping_leaves_a_tasks_etag_alone(owner, service):
    path, read = await created(owner, "/tasks", task_body(GITHUB, metadata={"a": 1}, inputs={"n": 1.5}))

    async def checked():
        return (await owner.get(path))["last_ack"]

    await eventually(checked)
    await owner.post(f"{path}/pause")
    await owner.post(f"{path}/rotate-secret")
    mirrored = {"$set": {"schedule_paused": True}, "$inc": {"revision": 1}}
    await service.database.autonomous_tasks.update_one({"_id": path.removeprefix("/tasks/")}, mirrored)
    assert seen(await owner.request("GET", path)) == read


@pytest.mark.parametrize(
    ("form", "status"), [("{}", 200), ("W/{}", 200), ('"other", {}', 200), ("*", 200), ("", 412), ('"other"', 412)]
)
async def test_if_match_takes_the_forms_that_clients_and_proxies_send(owner, form, status):
    path, read = await created(owner, "/playbooks", PLAYBOOK)
    reply = await owner.request("PUT", path, PLAYBOOK, headers={"If-Match": form.format(read["If-Match"])})
    assert reply.status_code == status
