"""Every change to a task is a revision, which can be compared and put back. So can a playbook's versions."""

import asyncio
import json

import pytest

from app.definitions.tasks.authors import Author
from app.definitions.tasks.store import TaskStore
from app.kit.settings import load_settings
from app.kit.storage.mongo import open_database
from tests.support import caipe
from tests.support.users import GITHUB, MANUAL, TaskHandle


async def history(task, *names):
    return [tuple(each[name] for name in names) for each in await task.owner.get(f"{task.path}/revisions")][::-1]


async def prompts(task):
    read = (task.owner.get(f"{task.path}/revisions/{number}") for (number,) in await history(task, "number"))
    return [each["definition"]["prompt"] for each in await asyncio.gather(*read)]


async def changes(user, path, **query):
    return {each["field"]: each["lines"] for each in (await user.get(f"{path}/diff", **query))["changes"]}


@pytest.fixture
async def store(service):
    async with open_database(load_settings(service.env)) as database:
        yield TaskStore(database)


async def test_a_revision_says_who_changed_what_and_a_run_names_it(owner, admin):
    task = await owner.create(prompt="Read.\nReport.")
    first = await task.run()
    await task.edit()
    for step in ("pause", "resume"):
        await owner.post(f"{task.path}/{step}")
    await admin.call("PUT", task.path, await task.read() | {"prompt": "Read.\nAct.", "read_only": True})

    assert await history(task, "number", "actor", "action", "fields") == [
        (1, owner.email, "create_task", []),
        (2, admin.email, "update_task", ["prompt", "read_only"]),
    ]
    assert await changes(owner, f"{task.path}/revisions/2") == {
        "prompt": [" Read.", "-Report.", "+Act."],
        "read_only": ["+true"],
    }
    assert [first["task_revision"], (await task.run())["task_revision"]] == [1, 2]
    for query, numbers in [({"limit": 1}, [2]), ({"cursor": 2}, [1]), ({"cursor": 1}, []), ({"cursor": 9}, [2, 1])]:
        assert [each["number"] for each in await owner.get(f"{task.path}/revisions", **query)] == numbers
    assert (await owner.request("GET", f"{task.path}/revisions/3")).status_code == 404


async def test_a_restore_is_an_edit_that_keeps_the_secret_and_switches_nothing_on(owner, service):
    task = await owner.create(GITHUB, metadata={"token": "private-metadata"})
    original = await task.read()
    await task.edit(prompt="Other.", timeout_seconds=5, enabled=False, trigger=GITHUB | {"condition": "draft"})
    restore = f"{task.path}/revisions/1/restore"
    assert (await owner.request("POST", restore, headers={"If-Match": '"stale"'})).status_code == 412
    assert (await service.user().request("POST", restore)).status_code == 403

    restored = await owner.post(restore)
    for name in ("prompt", "timeout_seconds", "trigger"):
        assert restored[name] == original[name]
    assert not restored["enabled"]
    assert (await history(task, "number", "action"))[-1] == (3, "restore_task")
    assert await changes(owner, f"{task.path}/revisions/1", base=3, restorable=True) == {}
    assert (await task.stored())["metadata"] == {"token": "private-metadata"}
    await task.edit(enabled=True)
    await task.accept()

    kept = await service.database.autonomous_task_revisions.find({"task_id": task.id}).to_list()
    assert len(kept) >= 3
    for private in (task.secret, "secret", "private-metadata"):
        assert private not in json.dumps(kept, default=str)
    await task.delete()
    assert await service.database.autonomous_task_revisions.count_documents({"task_id": task.id}) == 0


async def test_a_restore_is_checked_as_an_edit_is(owner):
    playbook = await owner.publish("Go.")
    task = await owner.create(playbook=playbook)
    await task.edit(playbook=None)
    await owner.call("DELETE", f"/playbooks/{playbook}")
    refused = await owner.request("POST", f"{task.path}/revisions/1/restore")
    assert refused.is_client_error
    assert "playbook" in refused.json()["detail"]
    assert await history(task, "number") == [(1,), (2,)]


async def test_edits_that_race_are_one_revision_each(owner):
    task = await owner.create(prompt="0")
    await asyncio.gather(*(task.edit(prompt=str(number)) for number in range(1, 7)))
    assert await history(task, "number") == [(number,) for number in range(1, 8)]
    assert sorted(await prompts(task)) == list("0123456")


async def test_a_crash_before_or_after_the_write_neither_loses_nor_doubles_one(owner, store):
    task = await owner.create(prompt="1")

    async def change(stored):
        return stored.model_copy(update={"prompt": "2"})

    async def crash_after_the_copy(stored, _):
        await store.revisions.keep(stored)
        raise SystemError

    with pytest.raises(SystemError):
        await store.edit(task.id, change, crash_after_the_copy)
    assert await prompts(task) == ["1"]
    for _ in range(2):  # no sync follows, and the caller, who heard nothing, tries again
        await store.edit(task.id, change, author=Author(owner.email, "api", "update_task"))
    await store.amend(task.id, lambda _: {"enabled": False})
    assert await prompts(task) == ["1", "2", "2"]
    assert await history(task, "actor", "via") == [(owner.email, "api"), (owner.email, "api"), (None, "service")]


async def test_what_caipe_or_an_earlier_release_wrote_is_a_revision_by_nobody_known(owner, service):
    tasks, task_id = service.database.autonomous_tasks, f"old-{owner.subject}"
    theirs = caipe.task(task_id, MANUAL, owner_id=owner.email, owner_sub=owner.subject, prompt="CAIPE's")
    await tasks.insert_one(theirs)
    task = TaskHandle(owner, theirs)
    assert await history(task, "number", "actor", "at") == [(1, None, None)]
    await task.edit(prompt="Ours")
    await task.synced()

    await tasks.update_one({"_id": task_id}, {"$set": {"prompt": "0.1.0's"}, "$inc": {"revision": 1}})
    assert (await task.run())["task_revision"] == 3
    await task.edit(prompt="Ours again")
    await task.synced()

    await tasks.replace_one({"_id": task_id}, theirs | {"prompt": "After a rollback"})
    assert await prompts(task) == ["CAIPE's", "Ours", "0.1.0's", "Ours again", "After a rollback"]
    assert await history(task, "actor") == [(None,), (owner.email,), (None,), (owner.email,), (None,)]


async def test_a_playbooks_version_is_restored_into_a_draft_that_would_lose_nothing(owner):
    path = f"/playbooks/{await owner.publish('One.')}"

    async def write(prompt):
        await owner.call("PUT", path, {"name": "Playbook", "steps": [{"name": "step 1", "prompt": prompt}]})

    await write("Two.")
    await owner.post(f"{path}/publish")
    assert await changes(owner, f"{path}/versions/2") == {"steps.step 1.prompt": ["-One.", "+Two."]}
    await write("Unpublished.")
    assert (await owner.request("POST", f"{path}/versions/1/restore")).status_code == 409
    await owner.post(f"{path}/versions/1/restore?discard_draft=true")
    assert (await owner.post(f"{path}/versions/1/restore"))["steps"][0]["prompt"] == "One."
    assert (await owner.post(f"{path}/publish"))["version"] == 3
    assert await changes(owner, f"{path}/versions/3", base=1) == {}


async def test_a_key_stands_for_its_id_except_in_the_webhook_url(owner, service):
    entry = {"key": "by-key", "name": "By key", "dynamic_agent_id": "keyed", "prompt": "Go.", "trigger": GITHUB}
    [change] = (await owner.post("/apply", {"tasks": [entry]}))["changes"]
    run = await owner.post("/tasks/by-key/run")
    assert (await owner.get("/tasks/by-key"))["id"] == run["task_id"] == change["id"]
    assert [each["run_id"] for each in await owner.get("/runs", task_id="by-key", limit=5)] == [run["run_id"]]
    assert [each["action"] for each in await owner.get("/audit", task_id="by-key")] == ["run_task", "create_task"]
    assert (await service.user().request("GET", "/tasks/by-key")).status_code == 404
    assert (await service.http.post(owner.url("/hooks/by-key"), json={})).status_code == 404
    await owner.call("DELETE", "/tasks/by-key")
    assert await owner.get("/tasks") == []
