"""What other releases have stored is read and kept, and they can read what this one stores."""

import uuid
from datetime import timedelta

import pytest

from app.definitions.playbooks.models import PlaybookDefinition
from app.kit.clock import now
from app.kit.settings import Settings
from app.kit.storage.mongo import Database
from app.runs.models import Lease
from app.runs.storage.reruns import SlotHolders
from app.runs.storage.store import RunStore
from tests.support.users import GITHUB, TaskHandle, task_body

LATER = {"from_a_later_release": [1]}


def later(*paths):
    return {"$set": {f"{path}.{name}".lstrip("."): value for path in paths for name, value in LATER.items()}}


def keeps_later(*parts):
    return all(LATER.items() <= part.items() for part in parts)


@pytest.fixture
def adopt(owner, service):
    """Stores a task as CAIPE's service does, and waits until ours has written it."""

    async def adopted(**fields):
        its_id, tasks = f"caipe-{uuid.uuid4().hex[:8]}", service.database.autonomous_tasks
        document = task_body(GITHUB, _id=its_id, id=its_id, owner_id=owner.email, owner_sub=owner.subject) | fields
        await tasks.insert_one(document)
        await owner.post(f"/tasks/{its_id}/resume")
        task = TaskHandle(owner, document)
        await task.synced()
        return task

    return adopted


async def test_a_task_with_unknown_fields_fires_and_keeps_them_through_an_edit(owner):
    trigger = GITHUB | {"rate_limit": {"limit": 9}, "debounce": {"seconds": 1}}
    nested = {"budget": {"max_runs_per_day": 9}, "concurrency": {"key": "action", "limit": 2}}
    task = await owner.create(trigger, fallback=await owner.publish("Tell."), **nested)
    parts = ("", "budget", "concurrency", "fallback", "trigger", "trigger.rate_limit", "trigger.debounce")
    await task.update_stored(later(*parts))

    await owner.run_in(await task.accept(), "success")
    assert "later" not in str(await task.read())
    await task.edit(budget={"max_runs_per_day": 5})
    await owner.post(f"{task.path}/pause")
    stored = await task.stored()
    assert stored["budget"]["max_runs_per_day"] == 5
    assert keeps_later(stored, stored["budget"], stored["concurrency"], stored["fallback"], stored["trigger"])
    assert keeps_later(stored["trigger"]["rate_limit"], stored["trigger"]["debounce"])

    await task.edit(trigger={"type": "manual"}, budget=None)
    stored = await task.stored()
    assert (stored["trigger"], stored["budget"]) == ({"type": "manual"}, None)


async def test_a_playbook_keeps_unknown_fields_with_their_steps_and_runs(owner, service):
    its_id = await owner.publish({"prompt": "One.", "approval": True}, "Two.", inputs={"a": {}})
    path, database = f"/playbooks/{its_id}", service.database
    parts = ("draft", "draft.inputs.a", "draft.steps.0", "draft.steps.0.approval")
    await database.autonomous_playbooks.update_one({"_id": its_id}, later(*parts))

    draft = await owner.get(path)
    await owner.call("PUT", path, draft | {"steps": draft["steps"][::-1]})
    await owner.post(f"{path}/publish")
    stored = (await database.autonomous_playbook_versions.find_one({"_id": f"{its_id}@2"}))["definition"]
    assert keeps_later(stored, stored["inputs"]["a"], stored["steps"][1], stored["steps"][1]["approval"])
    assert not keeps_later(stored["steps"][0])

    run_id = await (await owner.create(playbook=its_id)).start()
    approval = await owner.approval_of(run_id)
    await database.autonomous_runs.update_one({"_id": run_id}, later("steps.1", "playbook"))
    await owner.decide(approval, "approve")
    await owner.run_in(run_id, "success")
    run = await database.autonomous_runs.find_one({"_id": run_id})
    assert keeps_later(run["steps"][1], run["steps"][1]["approval"], run["playbook"])


async def test_an_unreadable_playbook_hides_no_other(owner, service):
    broken, sound = await owner.publish("One."), await owner.publish("Two.")
    await service.database.autonomous_playbooks.update_one({"_id": broken}, {"$set": {"draft.steps": 7}})
    assert [each["id"] for each in await owner.get("/playbooks")] == [sound]
    reply = await owner.request("GET", f"/playbooks/{broken}")
    assert (reply.status_code, "draft.steps: must be a list." in reply.json()["detail"]) == (409, True)


async def test_a_version_that_this_release_cannot_run_is_listed_and_fails_its_runs_with_the_cause(owner, service):
    playbook = await owner.publish("One.")
    task = await owner.create(GITHUB, playbook=playbook)
    without_prompt = {"$set": {"definition.steps": [{"name": "pause", "sleep_seconds": 60}]}}
    await service.database.autonomous_playbook_versions.update_one({"playbook_id": playbook}, without_prompt)
    assert [each["latest_version"] for each in await owner.get("/playbooks")] == [1]
    assert "cannot be read: definition.steps.0.prompt" in (await owner.run_in(await task.accept(), "failed"))["error"]


async def test_nothing_is_stored_that_the_first_release_cannot_read(owner):
    task = await owner.create({"type": "interval", "hours": 0, "minutes": 30, "seconds": 0})
    stored = await task.stored()
    assert stored["trigger"] == {"type": "interval", "missed": "once", "hours": None, "minutes": 30, "seconds": None}
    assert not {"request_id", "generated_secret", "caipe_timeout_seconds"} & stored.keys()


async def test_an_unfinished_draft_is_stored_beside_one_that_the_first_release_can_read_and_replace(owner, service):
    playbooks = service.database.autonomous_playbooks
    its_id = (await owner.post("/playbooks", {"name": "Begun", "steps": [{"name": "a"}]}))["id"]
    stand_in = (await playbooks.find_one({"_id": its_id}))["draft"]
    assert PlaybookDefinition.model_validate(stand_in, extra="forbid").name == "Begun"
    assert (await owner.request("POST", "/playbooks", stand_in)).status_code == 400

    await playbooks.update_one({"_id": its_id}, {"$set": {"draft.steps": [{"name": "b", "prompt": "Newer."}]}})
    assert (await owner.get(f"/playbooks/{its_id}"))["steps"][0]["prompt"] == "Newer."


async def test_a_task_that_an_earlier_release_would_run_wrongly_is_unreadable_to_it_for_just_so_long(owner):
    task = await owner.create(inputs={"a": 1}, budget={"max_runs_per_day": 9}, remember=True)
    assert (await task.stored())["inputs"] == {"a": 1, "needs a later release": True}
    assert (await task.read())["inputs"] == {"a": 1}
    await task.edit(remember=False)
    stored = await task.stored()
    assert (stored["inputs"], stored["budget"]) == ({"a": 1}, {"max_runs_per_day": 9})


async def test_an_earlier_release_finds_a_stand_in_for_steps_that_it_would_run_wrongly(owner, service):
    its_id = await owner.publish("One.", {"prompt": "Two.", "when": "inputs.a"}, inputs={"a": {}})
    version = await service.database.autonomous_playbook_versions.find_one({"playbook_id": its_id})
    assert [each["scope"] for each in version["definition"]["steps"]] == ["needs-a-later-release"]
    assert (await owner.get(f"/playbooks/{its_id}"))["steps"][1]["when"] == "inputs.a"
    run = await (await owner.create(playbook=its_id)).run()
    assert run["state"] == "success"
    assert (await service.database.autonomous_runs.find_one({"_id": run["run_id"]}))["unreadable"]


async def test_a_comparisons_slot_holder_is_counted_for_a_rollback_and_left_for_mongodb_to_remove(service):
    settings = Settings.model_construct(mongodb_database=f"holders-{uuid.uuid4().hex[:8]}")
    database = Database(service.database.client, settings)
    await (runs := RunStore(database)).prepare()
    slot = {"partition": "p", "overall": 0, "workspace": "w", "in_workspace": 0}
    holder = await SlotHolders(database).add(Lease(**slot, token="t", expires_at=now() + timedelta(days=1)))
    stored = service.database.client[settings.mongodb_database].autonomous_runs
    assert (await stored.index_information())["slot_kept_until_1"]["expireAfterSeconds"] == 0
    assert (await stored.find_one({"_id": holder}))["slot_kept_until"]
    assert await runs.counts.unfinished(caipes=False) == 1

    await stored.update_one({"_id": holder}, {"$unset": {"slot_kept_until": ""}})
    await SlotHolders(database).sweep()
    assert (await stored.find_one({"_id": holder}))["slot_kept_until"]


@pytest.mark.parametrize(("theirs", "in_place"), [(600.0, 600), (1.5, 2)])
async def test_caipes_timeout_is_kept_for_it_and_does_not_apply_here(adopt, theirs, in_place):
    task = await adopt(timeout_seconds=theirs)
    assert (await task.edit(name="Renamed"))["timeout_seconds"] is None
    stored = await task.stored()
    assert (stored["timeout_seconds"], stored["caipe_timeout_seconds"]) == (in_place, theirs)

    await task.edit(timeout_seconds=in_place)
    assert (await task.read())["timeout_seconds"] == in_place
    await task.edit(timeout_seconds=None)
    assert (await task.stored())["timeout_seconds"] is None


async def test_a_task_that_caipe_left_without_an_agent_can_be_changed_but_not_enabled(owner, adopt):
    task = await adopt(dynamic_agent_id=None, agent="github")
    assert (await task.edit(name="Renamed"))["enabled"]
    disabled = await task.edit(enabled=False)
    assert (await owner.request("PUT", task.path, disabled | {"enabled": True})).status_code == 400
    await task.delete()
