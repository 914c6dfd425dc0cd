"""`POST /apply` and `GET /export`."""

import asyncio
import re
import uuid

import pytest

from tests.support import caipe
from tests.support.agent import revoked
from tests.support.deployment import SHARED_SECRET
from tests.support.users import GITHUB, MANUAL, TaskHandle, task_body
from tests.support.waiting import eventually


def task(key="triage", trigger=MANUAL, **fields):
    return task_body(trigger, key=key, **{"dynamic_agent_id": "triager"} | fields)


def playbook(prompt="Go.", **fields):
    return {"key": "plan", "name": "Plan", "steps": [{"name": "one", "prompt": prompt}]} | fields


async def apply(user, *tasks, playbooks=(), **params):
    return (await user.call("POST", "/apply", {"tasks": tasks, "playbooks": playbooks}, params=params))["changes"]


async def mistakes(user, *tasks, playbooks=(), **params):
    reply = await user.request("POST", "/apply", {"tasks": tasks, "playbooks": playbooks}, params=params)
    assert reply.status_code == 422, reply.text
    return {".".join(map(str, each["path"])): each["message"] for each in reply.json()["mistakes"]}


async def handle(user, change):
    return TaskHandle(user, await user.get(f"/tasks/{change['id']}") | {"webhook_setup": change["webhook_setup"] or {}})


async def from_caipe(service, user, trigger, **fields):
    """Stores a task as CAIPE's service did, and gives its id."""
    document = caipe.task(f"old-{uuid.uuid4().hex}", trigger, owner_id=user.email, owner_sub=user.subject, **fields)
    await service.database.autonomous_tasks.insert_one(document)
    return document["_id"]


async def test_racing_applies_make_one_task_one_version_and_one_secret(owner):
    entry = task(trigger=GITHUB, playbook="plan")
    results = await asyncio.gather(*(apply(owner, entry, playbooks=[playbook()]) for _ in range(6)))

    [created] = [changes[1] for changes in results if changes[1]["action"] != "unchanged"]
    assert len(await owner.get("/tasks")) == 1
    assert [each["latest_version"] for each in await owner.get("/playbooks")] == [1]
    assert await (await handle(owner, created)).accept()


async def test_a_task_and_its_playbook_are_changed_together(owner):
    await apply(owner, task(playbook="plan"), playbooks=[playbook()])

    changes = await apply(owner, task(playbook="plan", name="Renamed"), playbooks=[playbook("Stop.")])

    assert [each["action"] for each in changes] == ["update", "update"]
    assert [each["name"] for each in await owner.get("/tasks")] == ["Renamed"]


async def test_a_rename_keeps_the_task_and_its_secret_and_what_is_left_out_is_reset(owner):
    [created] = await apply(owner, task(trigger=GITHUB | {"condition": "wanted"}, read_only=True, timeout_seconds=5))
    made = await handle(owner, created)
    await made.edit(metadata={"team": "a"})

    [updated] = await apply(owner, task(trigger=GITHUB, name="Renamed"))

    assert (updated["id"], updated["action"], updated["webhook_setup"]) == (made.id, "update", None)
    stored = await made.stored()
    assert (stored["name"], stored["read_only"], stored["timeout_seconds"]) == ("Renamed", False, None)
    assert stored["metadata"] == {"team": "a"}
    assert stored["trigger"]["condition"] is None
    assert await made.accept({"wanted": True})
    assert (await owner.get("/audit"))[0]["fields"] == ["name", "read_only", "timeout_seconds", "trigger"]


async def test_of_several_entries_only_those_that_differ_are_written(owner):
    await apply(owner, task("a", playbook="plan"), task("b"), task("c"), playbooks=[playbook()])

    entries = [task("new"), task("a", playbook="plan"), task("b", name="Renamed"), task("c")]
    changes = await apply(owner, *entries, playbooks=[playbook("Stop.")])

    done = [f"{each['action']} {each['key']}" for each in changes]
    assert done == ["update plan", "create new", "unchanged a", "update b", "unchanged c"]
    assert [len(await owner.get(f"/tasks/{key}/revisions")) for key in ("new", "a", "b", "c")] == [1, 1, 2, 1]


async def test_a_key_is_found_by_its_owners_email_in_any_case_and_by_no_similar_one(service):
    name = f"ann.lee+{uuid.uuid4().hex[:8]}"
    [created] = await apply(service.user(name), task())

    assert (await service.user(name.upper()).get("/tasks/triage"))["id"] == created["id"]
    for similar in (name.replace("ann.", "a..."), name[1:]):
        assert (await service.user(similar).request("GET", "/tasks/triage")).status_code == 404


async def test_keys_are_each_owners_own_even_for_an_admin(owner, admin):
    [first], [second] = await apply(owner, task()), await apply(admin, task())
    assert first["id"] != second["id"]
    [third] = await apply(admin, task(first["id"], prompt="Other."))
    assert third["action"] == "create"

    await admin.call("PUT", f"/tasks/{first['id']}/owner", {"owner_id": admin.email, "owner_sub": admin.subject})
    [again] = await apply(owner, task())
    assert (again["action"], again["id"] in (first["id"], second["id"])) == ("create", False)


async def test_one_mistake_stops_everything_and_a_dry_run_finds_the_same(owner):
    entries = [
        task("good", playbook="plan"),
        task("cron", {"type": "cron", "schedule": "61 * * * *"}),
        task("rule", GITHUB | {"condition": "a =="}),
        task("input", playbook="plan", inputs={"undeclared": 1}),
        task("missing", playbook="absent"),
    ]
    found = await mistakes(owner, *entries, playbooks=[playbook()])

    assert list(found) == [
        "tasks.1.trigger.schedule",
        "tasks.2.trigger.condition",
        "tasks.3.inputs.undeclared",
        "tasks.4.playbook",
    ]
    assert await mistakes(owner, *entries, playbooks=[playbook()], dry_run=True) == found
    planned = await apply(owner, task(trigger=GITHUB, playbook="plan"), playbooks=[playbook()], dry_run=True)
    assert [(each["action"], each["webhook_setup"]) for each in planned] == [("create", None)] * 2
    assert await owner.get("/tasks") == await owner.get("/playbooks") == await owner.get("/audit") == []


async def test_unknown_keys_repeated_keys_and_secrets_are_refused(owner):
    assert list(await mistakes(owner, task(trigger=GITHUB | {"filtr": {}}))) == ["tasks.0.trigger.filtr"]
    found = await mistakes(owner, task(), task(trigger=GITHUB | {"secret": "hush"}, owner_id="other@example.com"))
    assert list(found) == ["tasks.1.key", "tasks.1.owner_id", "tasks.1.trigger.secret"]


async def test_a_playbook_cannot_change_so_as_to_break_an_unchanged_task_beside_it(owner):
    await apply(owner, task(playbook="plan", inputs={"a": 1}), playbooks=[playbook(inputs={"a": {}})])
    found = await mistakes(owner, task(playbook="plan", inputs={"a": 1}), playbooks=[playbook()])
    assert list(found) == ["tasks.0.inputs.a"]

    [change] = await apply(owner, playbooks=[playbook()], dry_run=True)
    assert change["notes"][0].startswith("This breaks the task triage-")


async def test_a_task_that_a_revocation_disabled_stays_off_until_a_person_enables_it(owner, service):
    entry = task(dynamic_agent_id=task_body()["dynamic_agent_id"])
    service.agent.script(entry["dynamic_agent_id"], revoked())
    made = await handle(owner, (await apply(owner, entry))[0])
    run = await made.run()
    await eventually(
        lambda: service.database.autonomous_tasks.find_one({"_id": made.id, "enabled": False}), "disabling"
    )

    edited = entry | {"prompt": "Other.", "enabled": True}
    for given, action in [(entry, "unchanged"), (edited, "update"), (edited, "unchanged")]:
        [change] = await apply(owner, given)
        assert (change["action"], (await made.read())["enabled"]) == (action, False)
        [note] = change["notes"]
        assert f"autonomous tasks enable {made.id}" in note
        assert run["error"] in note

    [with_another_agent] = await apply(owner, task(), dry_run=True)
    assert "enables a task" in with_another_agent["notes"][0]
    await made.edit(enabled=True, prompt="Other.")
    [change] = await apply(owner, edited)
    assert (change["action"], change["notes"]) == ("unchanged", [])


async def test_agent_is_short_for_dynamic_agent_id(owner, service):
    await apply(owner, task(dynamic_agent_id=None, agent="triager"))
    assert [each["action"] for each in await apply(owner, task())] == ["unchanged"]
    for name, other in (("agent", "dynamic_agent_id"), ("dynamic_agent_id", "agent")):
        [change] = await apply(owner, task(**{name: "writer", other: None}), dry_run=True)
        sides = [(side[name], other in side) for side in (change["before"], change["after"])]
        assert sides == [("triager", False), ("writer", False)]
    for wrong in (task(agent="another"), task(dynamic_agent_id=None, agent="no/id")):
        assert list(await mistakes(owner, wrong)) == ["tasks.0.agent"]

    await from_caipe(service, owner, caipe.webhook(), dynamic_agent_id=None, agent="github")
    exported = await owner.get("/export")
    assert {each["action"] for each in (await owner.post("/apply", exported))["changes"]} == {"unchanged"}


async def test_agent_may_repeat_what_caipe_stored_in_both_fields(owner, service):
    await from_caipe(service, owner, caipe.webhook(), dynamic_agent_id="github", agent="github")
    [entry] = (await owner.get("/export"))["tasks"]
    entry["agent"] = entry.pop("dynamic_agent_id")
    assert [each["action"] for each in await apply(owner, entry)] == ["unchanged"]


async def test_an_entry_may_repeat_two_agents_that_caipe_stored(owner, service):
    await from_caipe(service, owner, caipe.webhook(), dynamic_agent_id="triager", agent="github")
    [entry] = (await owner.get("/export"))["tasks"]
    assert [each["action"] for each in await apply(owner, entry | {"agent": "github"})] == ["unchanged"]


async def test_a_task_that_caipe_left_without_an_agent_gets_one_of_the_same_name(owner, service):
    await from_caipe(service, owner, caipe.webhook(), dynamic_agent_id=None, agent="github")
    [entry] = (await owner.get("/export"))["tasks"]
    [change] = await apply(owner, entry | {"dynamic_agent_id": "github"})
    assert (change["action"], (await owner.get(f"/tasks/{change['id']}"))["dynamic_agent_id"]) == ("update", "github")


async def test_a_schedule_in_another_form_applies_once_and_is_said_in_words(owner):
    entry = task(trigger={"type": "cron", "schedule": "TZ=asia/tokyo H 9 * * 1-5"})
    [planned], [created], [again] = [await apply(owner, entry, dry_run=dry_run) for dry_run in (True, False, False)]
    assert planned["schedule_description"] == created["schedule_description"]
    assert re.fullmatch(r"At 09:\d\d on Monday through Friday \(Asia/Tokyo\)", created["schedule_description"])
    assert again["action"] == "unchanged"
    unclear = task(trigger={"type": "cron", "schedule": "0 0 7 * * 1-5"})
    assert list(await mistakes(owner, unclear)) == ["tasks.0.trigger.schedule"]


async def test_an_agent_that_the_owner_cannot_use_is_said(owner):
    [change] = await apply(owner, task(dynamic_agent_id="reserved"))
    assert change["notes"][0].startswith("It cannot use its agent: AGENTS_FILE does not allow")


async def test_an_export_holds_no_secret_and_applies_as_no_change_or_as_a_copy(owner, service):
    pinned = {"id": await owner.publish("Go."), "version": 1}
    made = await owner.create(GITHUB, metadata={"token": "private"}, playbook=pinned, budget={})
    await owner.post(f"{made.path}/rotate-secret")
    await apply(owner, task(playbook="plan"), playbooks=[playbook(fallback=pinned["id"])])

    exported = await owner.get("/export")

    assert not any(word in str(exported) for word in (made.secret, "secret", "private"))
    assert [each["action"] for each in (await owner.post("/apply", exported))["changes"]] == ["unchanged"] * 4
    other = service.user()
    await other.post("/apply", exported)
    assert await other.get("/export") == exported


async def test_a_task_that_was_deleted_can_be_applied_again_and_runs(owner):
    for _ in range(2):
        made = await handle(owner, (await apply(owner, task(trigger=GITHUB)))[0])
        assert (await owner.finished(await made.accept(delivery="the same")))["state"] == "success"
        assert len(await made.runs()) == 1
        await made.delete()


async def test_a_task_keeps_the_shared_secret_until_its_provider_changes_and_that_is_said(owner, service):
    key = await from_caipe(service, owner, caipe.webhook())

    [change] = await apply(owner, task(key, GITHUB, prompt="Other."))

    assert (change["action"], change["notes"], change["webhook_setup"]) == ("update", [], None)
    assert (await (await handle(owner, change)).deliver(secret=SHARED_SECRET)).status_code == 202
    for dry_run in (True, False):
        [change] = await apply(owner, task(key, GITHUB | {"provider": "jira"}), dry_run=dry_run)
        assert "The present one stops working" in change["notes"][0]
    assert change["webhook_setup"]["secret"]


@pytest.mark.parametrize(("provider", "replaced"), [("jira", False), ("standard", True)])
async def test_a_dry_run_says_whether_a_tasks_own_secret_would_be_replaced(owner, provider, replaced):
    await apply(owner, task(trigger=GITHUB))
    [change] = await apply(owner, task(trigger=GITHUB | {"provider": provider}), dry_run=True)
    assert ("stops working" in str(change["notes"]), change["webhook_setup"]) == (replaced, None)


async def test_a_change_from_0_to_false_is_stored(owner):
    for version, value in enumerate((0, False), 1):
        changes = await apply(owner, task(inputs={"a": value}), playbooks=[playbook(inputs={"a": {"default": value}})])
        assert changes[0]["version"] == version

    exported = await owner.get("/export")
    assert exported["playbooks"][0]["inputs"]["a"]["default"] is False
    assert exported["tasks"][0]["inputs"]["a"] is False
    assert (await owner.get("/audit"))[0]["fields"] == ["inputs"]


async def test_a_task_cannot_lose_its_agent_but_one_that_never_had_any_can_be_disabled(owner, service):
    await apply(owner, task())
    for enabled in (True, False):
        assert list(await mistakes(owner, task(dynamic_agent_id=None, enabled=enabled))) == ["tasks.0.dynamic_agent_id"]

    key = await from_caipe(service, owner, caipe.webhook(), dynamic_agent_id=None)
    [change] = await apply(owner, task(key, GITHUB, dynamic_agent_id=None, enabled=False))
    assert change["action"] == "update"


@pytest.mark.parametrize("work", [{}, {"playbook": "plan"}])
async def test_a_missing_agent_goes_by_its_short_name_unless_the_entry_has_the_long_one(owner, work):
    long = task("long", dynamic_agent_id=None, **work)
    neither = {name: value for name, value in long.items() if name != "dynamic_agent_id"} | {"key": "neither"}
    found = await mistakes(owner, long, neither, neither | {"key": "short", "agent": None}, playbooks=[playbook()])
    assert list(found) == ["tasks.0.dynamic_agent_id", "tasks.1.agent", "tasks.2.agent"]


async def test_an_export_warns_of_what_would_not_apply_back_as_it_stands(owner, service):
    await from_caipe(service, owner, caipe.cron("0 9 * * 1-5"))
    assert "x-warnings" not in await owner.get("/export")

    friday = await from_caipe(service, owner, caipe.cron("0 9 13 * fri"))
    exported = await owner.get("/export")
    [warning] = exported["x-warnings"]
    assert warning.startswith(f"tasks.{friday}.trigger.schedule: by CAIPE's rules it fires ")
    assert [each["action"] for each in (await owner.post("/apply", exported))["changes"]] == ["unchanged"] * 2

    long = await from_caipe(service, owner, caipe.webhook(), name="x" * 501)
    [added] = set((await owner.get("/export"))["x-warnings"]) - {warning}
    assert added.startswith(f"tasks.{long}.name: must have at most 500 characters.")


async def test_two_tasks_with_one_key_are_both_exported(owner, service):
    await apply(owner, task(key := f"twin-{uuid.uuid4().hex}"))
    twin = caipe.task(key, caipe.webhook(), owner_id=owner.email, owner_sub=owner.subject)
    await service.database.autonomous_tasks.insert_one(twin)
    exported = await owner.get("/export")
    assert [each["key"] for each in exported["tasks"]] == [key, key]
    assert "refuses the whole file" in exported["x-warnings"][0]
