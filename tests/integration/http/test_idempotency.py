"""`Idempotency-Key` on what creates a task or a playbook. Requests go to two replicas in turn."""

import asyncio
import uuid

import pytest

from app.kit.ids import digest
from tests.support.users import GITHUB, TaskHandle, task_body

CREATIONS = pytest.mark.parametrize(
    ("path", "body", "listed"),
    [
        ("/tasks", task_body(GITHUB), "/tasks"),
        ("/playbooks", {"name": "Release"}, "/playbooks"),
        ("/templates/orchestrator/clone", {"name": "Ours"}, "/playbooks"),
    ],
    ids=["task", "playbook", "template"],
)


@pytest.fixture
def key():
    return {"Idempotency-Key": str(uuid.uuid4())}


@CREATIONS
async def test_simultaneous_repeats_create_one_and_are_given_it(owner, key, path, body, listed):
    replies = await asyncio.gather(*(owner.request("POST", path, body, headers=key) for _ in range(6)))
    (only,) = await owner.get(listed)
    assert {(each.status_code, each.json()["id"], each.headers["ETag"]) for each in replies} == {
        (201, only["id"], replies[0].headers["ETag"])
    }
    assert len({str(each.json().get("webhook_setup")) for each in replies}) == 1
    assert sum("Idempotent-Replayed" not in each.headers for each in replies) == 1


@CREATIONS
async def test_a_repeat_is_not_audited(owner, key, path, body, listed):
    for _ in range(2):
        await owner.call("POST", path, body, headers=key)
    assert len(await owner.get("/audit")) == len(await owner.get(listed)) == 1


@CREATIONS
async def test_a_key_is_for_one_request_of_one_caller(owner, service, key, path, body, listed):
    first = await owner.call("POST", path, body, headers=key)
    other = await owner.request("POST", path, body | {"name": "Other"}, headers=key)
    assert (other.status_code, other.json()["errors"][0]["field"]) == (422, ["Idempotency-Key"])
    assert (await service.user().call("POST", path, body, headers=key))["id"] != first["id"]
    assert len(await owner.get(listed)) == 1


@CREATIONS
async def test_a_refusal_does_not_use_up_the_key(owner, key, path, body, listed):
    for wrong in ({"name": " "}, {"fallback": "absent"}):
        assert (await owner.request("POST", path, body | wrong, headers=key)).is_client_error
    await owner.call("POST", path, body, headers=key)
    assert len(await owner.get(listed)) == 1


@CREATIONS
async def test_a_repeat_does_not_bring_back_what_was_deleted(owner, key, path, body, listed):
    first = await owner.call("POST", path, body, headers=key)
    await owner.call("DELETE", f"{listed}/{first['id']}")
    assert (await owner.request("POST", path, body, headers=key)).status_code == 409
    assert await owner.get(listed) == []


@pytest.mark.parametrize("task_was_written", [True, False])
async def test_a_request_that_was_cut_between_two_writes_ends_with_one_task(owner, service, key, task_was_written):
    body = task_body(GITHUB)
    first = await owner.call("POST", "/tasks", body, headers=key)
    its_key = {"_id": digest([owner.email, key["Idempotency-Key"]])}
    await service.database.autonomous_idempotency_keys.update_one(its_key, {"$set": {"answered": False}})
    if not task_was_written:
        await owner.call("DELETE", f"/tasks/{first['id']}")

    again = await owner.request("POST", "/tasks", body, headers=key)
    assert "Idempotent-Replayed" not in again.headers
    assert [each["id"] for each in await owner.get("/tasks")] == [again.json()["id"]]
    await TaskHandle(owner, again.json()).accept()


async def test_a_repeat_shows_the_first_secret_until_it_is_replaced_and_none_is_stored_plain(owner, service, key):
    body = task_body(GITHUB)
    task = TaskHandle(owner, await owner.call("POST", "/tasks", body, headers=key))
    await task.edit(name="Renamed")
    assert (await owner.call("POST", "/tasks", body, headers=key))["webhook_setup"] == {"secret": task.secret}
    keys = await service.database.autonomous_idempotency_keys.find().to_list()
    assert task.secret not in str([keys, await task.stored()]) + service.logs()

    await task.edit(trigger=GITHUB | {"secret": "chosen-by-a-colleague"})
    assert "webhook_setup" not in await owner.call("POST", "/tasks", body, headers=key)


async def test_a_repeat_shows_nothing_of_a_task_that_was_handed_over(owner, admin, key):
    body = task_body(GITHUB)
    task = await owner.call("POST", "/tasks", body, headers=key)
    await admin.call("PUT", f"/tasks/{task['id']}/owner", {"owner_id": admin.email, "owner_sub": admin.subject})
    assert (await owner.request("POST", "/tasks", body, headers=key)).status_code == 403
