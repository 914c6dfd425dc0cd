"""Task REST, as the CAIPE UI uses it."""

import json
import re
import time

import pytest

from app.kit.clock import now
from app.senders.providers import SLACK
from tests.support.clock import MIDNIGHT, clear_of
from tests.support.deployment import SHARED_SECRET
from tests.support.users import GITHUB, task_body
from tests.support.waiting import eventually

DAILY = {"type": "cron", "schedule": "0 9 * * *", "timezone": "Asia/Kathmandu"}


def form(trigger, **fields):
    """What the UI's form sends."""
    blanks = {"id": "", "description": None, "agent": None, "llm_provider": None, "enabled": True}
    return blanks | task_body(trigger) | fields


async def test_the_settings_list_only_providers_that_the_form_knows(service):
    reply = await service.http.get(f"{service.urls[0]}/api/v1/settings")
    assert reply.json() == {
        "minimum_schedule_interval_seconds": 1,
        "enabled_webhook_providers": ["github", "jira", "slack", "pagerduty"],
    }


async def test_a_created_task_is_stamped_and_stored_as_caipe_stores_it(owner, service):
    given = form(DAILY, id="mine", name="  Daily: Report!  ", agent="old", owner_id="other@example.com", owner_sub="x")
    reply = await owner.request("POST", "/tasks", given)
    task = reply.json()
    assert reply.status_code == 201
    assert re.fullmatch(r"daily-report-[0-9a-f]{4}", task["id"])
    assert (task["owner_id"], task["owner_sub"], task["agent"], task["last_ack"]) == (
        owner.email,
        owner.subject,
        None,
        None,
    )
    assert task["next_run"].endswith("T09:00:00+05:45")
    assert not {"metadata", "webhook_setup"} & task.keys()

    stored = await service.database.autonomous_tasks.find_one({"_id": task["id"]})
    assert (stored["id"], stored["metadata"], stored["enabled"]) == (task["id"], {}, True)
    assert DAILY.items() <= stored["trigger"].items()


async def test_the_secret_is_shown_once_and_stored_only_in_an_envelope(owner):
    task = await owner.create(GITHUB | {"secret": "chosen-by-the-caller", "filter": None})
    assert re.fullmatch(r"[\w-]{43}", task.secret)
    for shown in (await task.read(), await task.edit(name="Renamed"), (await owner.get("/tasks"))[0]):
        assert {name: value for name, value in shown["trigger"].items() if value} == GITHUB | {"has_secret": True}
        assert (shown["trigger"]["dedup_header"], shown["trigger"]["filter"]) == (None, None)
        assert "webhook_setup" not in shown
    trigger = (await task.stored())["trigger"]
    assert {name for name, value in trigger.items() if value} == {"type", "provider", "secret_envelope"}
    assert not {"secret", "has_secret"} & set(trigger)
    assert trigger["secret_envelope"]["keyProvider"] == "aws-kms"
    assert task.secret not in str(trigger)
    await task.accept()


@pytest.mark.parametrize("secret", [None, ""])
async def test_an_edit_never_removes_the_secret(owner, secret):
    task = await owner.create(GITHUB)
    await owner.call("PUT", task.path, form(GITHUB | {"secret": secret}, id=task.id))
    await task.accept()


async def test_a_task_that_becomes_a_webhook_gets_a_secret(owner):
    task = await owner.create(DAILY)
    task.secret = (await task.edit(trigger=GITHUB))["webhook_setup"]["secret"]
    await task.accept()


async def test_an_edit_in_the_form_keeps_what_the_form_does_not_know_and_null_clears_it(owner):
    extras = {"metadata": {"team": "sre"}, "read_only": True, "timeout_seconds": 30}
    task = await owner.create(GITHUB | {"dedup_header": "X-Id"}, description="Before", **extras)

    await owner.call("PUT", task.path, form(GITHUB | {"secret": None, "filter": None}, id=task.id))
    stored = await task.stored()
    assert extras.items() <= stored.items()
    assert (stored["trigger"]["dedup_header"], stored["description"]) == ("X-Id", None)

    await owner.call("PUT", task.path, form(GITHUB | {"dedup_header": None}) | dict.fromkeys(extras))
    stored = await task.stored()
    assert [stored[name] for name in extras] == [{}, False, None]
    assert stored["trigger"]["dedup_header"] is None


async def test_owners_reach_only_their_own_tasks(owner, admin, service):
    task, stranger = await owner.create(), service.user()
    run_id = (await task.run())["run_id"]
    requests = [("GET", task.path), ("DELETE", task.path), ("POST", f"{task.path}/run"), ("GET", f"{task.path}/runs")]
    requests += [
        ("POST", f"{task.path}/pause"),
        ("GET", f"/runs/{run_id}"),
        ("POST", f"/runs/{run_id}/resume"),
        ("POST", f"/runs/{run_id}/cancel"),
    ]
    for method, path in requests:
        assert (await stranger.request(method, path)).status_code == 403, path
    assert (await stranger.request("PUT", task.path, task_body())).status_code == 403
    assert await stranger.get("/tasks", owner=owner.email) == await stranger.get("/runs") == []
    assert task.id in [each["id"] for each in await admin.get("/tasks")]

    edited = await admin.call("PUT", task.path, task_body(owner_id=admin.email))
    assert (edited["owner_id"], edited["owner_sub"]) == (owner.email, owner.subject)


async def test_emails_compare_without_regard_to_case(owner):
    task = await owner.create()
    run = await task.run()
    owner.headers["X-Authenticated-User-Email"] = owner.email.upper()
    assert [each["id"] for each in await owner.get("/tasks")] == [task.id]
    assert [each["run_id"] for each in await owner.get("/runs")] == [run["run_id"]]


async def test_a_task_made_for_someone_else_cannot_run_until_it_is_handed_over(owner, admin):
    task = await admin.create(GITHUB, owner_id=owner.email)
    assert (await task.run())["state"] == "failed"
    assert task.calls == []

    new_owner = {"owner_id": owner.email, "owner_sub": owner.subject}
    assert (await owner.request("PUT", f"{task.path}/owner", new_owner)).status_code == 403
    assert "webhook_setup" not in await admin.call("PUT", f"{task.path}/owner", new_owner)
    assert (await owner.finished(await task.accept()))["state"] == "success"
    assert task.calls[0].subject == owner.subject


async def test_no_identity_allows_the_deletion_cascade_and_nothing_else(owner, service):
    task, api = await owner.create(prompt="Private."), f"{service.urls[0]}/api/v1"
    outline = {"id": task.id, "agent": None, "dynamic_agent_id": task.agent_id, "enabled": True}
    assert outline in (await service.http.get(f"{api}/tasks")).json()

    refused = [
        ("GET", task.path),
        ("POST", "/tasks"),
        ("PUT", task.path),
        ("POST", f"{task.path}/run"),
        ("GET", "/runs"),
        ("GET", f"{task.path}/runs"),
    ]
    for method, path in refused:
        reply = await service.http.request(
            method, api + path, json=task_body(), headers={"X-Authenticated-User-Is-Admin": "true"}
        )
        assert reply.status_code == 401, path

    reply = await service.http.put(api + task.path, json=outline | {"enabled": False, "prompt": "Changed."})
    assert reply.json() == outline | {"enabled": False}
    assert (await task.read())["prompt"] == "Private."
    assert [(await service.http.delete(api + task.path)).status_code for _ in range(2)] == [204, 404]


async def test_lists_page_by_cursor(owner):
    tasks = sorted([await owner.create() for _ in range(3)], key=lambda task: task.id)
    first = await owner.get("/tasks", limit=2)
    rest = await owner.get("/tasks", limit=2, cursor=first[-1]["id"])
    assert [each["id"] for each in first + rest] == [task.id for task in tasks]

    runs = [(await tasks[0].run())["run_id"] for _ in range(3)]
    first = await owner.get("/runs", limit=2)
    rest = await owner.get("/runs", limit=2, cursor=first[-1]["run_id"])
    assert [each["run_id"] for each in first + rest] == runs[::-1]
    assert await owner.get("/runs", state="failed") == []


async def test_the_preflight_really_asks_the_agent(owner, service):
    async def ack():
        return (await task.read())["last_ack"]

    service.agent.missing.add("no-such-agent")
    task = await owner.create(dynamic_agent_id="no-such-agent")
    assert (await eventually(ack))["ack_status"] == "failed"
    assert (await task.edit(dynamic_agent_id="present"))["last_ack"] is None
    checked = await eventually(ack)
    assert (checked["ack_status"], checked["routed_to"]) == ("ok", "present")
    assert (await task.edit(name="Renamed"))["last_ack"] == checked


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"name": " "}, 422, "name"),
        ({"name": "x" * 501}, 422, "name"),
        ({"name": "\ud800"}, 422, "JSON"),
        ({"prompt": None}, 422, "prompt"),
        ({"prompt": "x" * 200_001}, 422, "prompt"),
        ({"prompt": "x" * 3_000_000}, 413, "larger"),
        ({"dynamic_agent_id": ""}, 400, "dynamic_agent_id"),
        ({"dynamic_agent_id": "../admin"}, 422, "dynamic_agent_id"),
        ({"metadata": {"n": 2**70}}, 422, "metadata"),
        ({"metadata": {"\0": 1}}, 422, "metadata"),
        ({"metadata": nested(40)}, 422, "nested"),
        ({"timeout_seconds": 0}, 422, "timeout_seconds"),
        ({"trigger": {"type": "sometimes"}}, 422, "trigger"),
        ({"trigger": {"type": "cron", "schedule": "61 * * * *"}}, 400, "minute"),
        ({"trigger": {"type": "cron", "schedule": "0 0 30 2 *"}}, 400, "day"),
        ({"trigger": {"type": "cron", "schedule": "0 0 0 1 1 ? 2020"}}, 400, "passed"),
        ({"trigger": DAILY | {"timezone": "../etc/passwd"}}, 422, "timezone"),
        ({"trigger": {"type": "interval", "seconds": None}}, 422, "seconds"),
        ({"trigger": {"type": "interval", "hours": 10**30}}, 422, "hours"),
        ({"trigger": {"type": "webhook", "provider": "carrier-pigeon"}}, 400, "provider"),
        ({"trigger": GITHUB | {"secret": "hush-hush", "filter": {"conditions": []}}}, 422, "conditions"),
        ({"trigger": GITHUB | {"secret": ["hush-hush"]}}, 422, "secret"),
    ],
    ids=lambda value: str(value).encode(errors="replace").decode()[:40],
)
async def test_bad_input_is_refused_in_a_sentence_and_nothing_is_stored(owner, fields, status, cause):
    body = json.dumps(task_body() | fields)
    reply = await owner.request("POST", "/tasks", content=body, headers={"Content-Type": "application/json"})
    assert (reply.status_code, cause in reply.json()["detail"]) == (status, True), reply.text
    assert "hush-hush" not in reply.text
    assert await owner.get("/tasks") == []


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b"null", b"\xff\xfe{}", b"[" * 100_000, b'{"name": NaN}'], ids=range(7)
)
async def test_a_body_that_is_no_task_is_refused_in_a_sentence(owner, body):
    reply = await owner.request("POST", "/tasks", content=body, headers={"Content-Type": "application/json"})
    assert (reply.status_code, type(reply.json()["detail"])) == (422, str)


async def test_a_body_saved_on_windows_is_read_like_any_other(owner):
    body = json.dumps(task_body(name="Größe"), indent=2, ensure_ascii=False).replace("\n", "\r\n").encode("utf-8-sig")
    reply = await owner.request("POST", "/tasks", content=body, headers={"Content-Type": "application/json"})
    assert reply.json()["name"] == "Größe"


async def test_a_change_to_standard_webhooks_brings_a_secret_that_it_can_use(owner):
    task = await owner.create(GITHUB)
    assert "webhook_setup" not in await task.edit(trigger={"type": "webhook", "provider": "jira"})
    edited = await task.edit(trigger={"type": "webhook", "provider": "standard"})
    assert edited["webhook_setup"]["secret"].startswith("whsec_")


async def test_a_hand_over_ends_the_say_of_those_whom_the_last_owner_listed(owner, admin):
    task = await owner.create(follow_up_users=["colleague@example.com"])
    handed = await admin.call("PUT", f"{task.path}/owner", {"owner_id": admin.email, "owner_sub": admin.subject})
    assert handed["follow_up_users"] == []
    assert [each["id"] for each in await admin.get("/tasks", mine=True)] == [task.id]


async def test_a_rename_by_a_ui_that_knows_no_timezone_or_filter_keeps_them_and_null_resets_them(owner):
    wanted = {"conditions": [{"source": "payload", "field": "action", "values": ["opened"]}]}
    for known, name, value, default in [
        ({"type": "cron", "schedule": "0 9 * * *"}, "timezone", "Asia/Kathmandu", "UTC"),
        (GITHUB, "filter", wanted, None),
    ]:
        task = await owner.create(known | {name: value})
        assert (await owner.call("PUT", task.path, form(known, id=task.id, name="Renamed")))["trigger"][name] == value
        assert (await task.edit(trigger=known | {name: None}))["trigger"][name] == default


async def test_null_clears_notify_and_the_rate_limit(owner):
    task = await owner.create(GITHUB | {"rate_limit": {"limit": 5}})
    await task.update_stored({"$set": {"notify": {"to": ["pager"]}}})
    assert (await task.edit(name="Renamed"))["notify"]["to"] == ["pager"]
    await task.edit(notify=None, trigger=GITHUB | {"rate_limit": None})
    cleared = await task.read()
    assert (cleared["notify"], cleared["trigger"]["rate_limit"]) == (None, None)


@pytest.mark.parametrize("fields", [{"dynamic_agent_id": None}, {"dynamic_agent_id": "", "enabled": False}])
async def test_an_edit_cannot_take_the_agent_away(owner, fields):
    for task in (await owner.create(), await owner.create(playbook=await owner.publish("Go."))):
        reply = await owner.request("PUT", task.path, await task.read() | fields)
        assert (reply.status_code, reply.json()["errors"][0]["field"]) == (400, ["dynamic_agent_id"])


def secret_state(task):
    return task["trigger"]["has_secret"], task["awaits_secret"]


async def test_a_secret_that_the_sender_issued_is_taken_at_creation(owner):
    task = await owner.create({"type": "webhook", "provider": "slack", "secret": "from-slack"})
    assert (secret_state(task.created), "webhook_setup" in task.created) == ((True, False), False)
    headers = SLACK.sign(b"{}", "from-slack", now=time.time(), delivery_id="1")
    assert (await task.send(b"{}", headers | {"Content-Type": "application/json"})).is_success


async def test_a_task_whose_sender_issues_the_secret_has_none_until_it_is_given(owner):
    slack = {"type": "webhook", "provider": "slack"}
    task = await owner.create(slack)
    assert secret_state(task.created) == secret_state(await task.edit(name="Renamed")) == (False, True)
    shared = SLACK.sign(b"{}", SHARED_SECRET, now=time.time(), delivery_id="1")
    assert (await task.send(b"{}", shared)).status_code == 401
    await owner.post(f"{task.path}/rotate-secret", {"secret": "from-slack"})
    assert secret_state(await task.read()) == (True, False)

    assert secret_state(await task.edit(trigger=slack | {"provider": "pagerduty"})) == (False, True)
    assert secret_state(await task.edit(trigger=slack | {"secret": "from-slack"})) == (True, False)


async def test_resuming_is_refused_with_the_reason_while_the_budget_is_spent(owner):
    async def paused():
        return (await task.read())["paused"]

    await clear_of(MIDNIGHT)
    task = await owner.create(budget={"max_runs_per_day": 1})
    await task.run()
    held = await task.start()
    await eventually(paused)
    reply = await owner.request("POST", f"{task.path}/resume")
    assert (reply.status_code, "in a day" in reply.json()["detail"], bool(await paused())) == (409, True, True)
    await task.edit(budget=None)
    await owner.post(f"{task.path}/resume")
    await owner.run_in(held, "success")


async def test_another_account_with_the_owners_email_is_refused_until_an_admin_hands_the_tasks_over(owner, admin):
    playbook = await owner.publish("Go.")
    task = await owner.create(GITHUB, playbook=playbook)
    body = await task.read()
    owner.headers["X-Authenticated-User-Sub"] = successor = owner.subject.upper()
    owner.headers["X-Authenticated-User-Email"] = owner.email.upper()
    for request in [
        ("GET", "/tasks"),
        ("PUT", task.path, body),
        ("POST", f"{task.path}/run"),
        ("POST", "/tasks", task_body()),
        ("POST", f"/playbooks/{playbook}/publish"),
        ("POST", "/events", {}),
    ]:
        reply = await owner.request(*request)
        assert (reply.status_code, "another account" in reply.text) == (403, True), request

    await admin.call("PUT", f"{task.path}/owner", {"owner_id": owner.email, "owner_sub": successor})
    assert (await task.edit(name="Mine again"))["owner_sub"] == successor
    await task.accept()


async def test_a_hand_over_replaces_the_secret_that_the_last_owner_knows_unless_told_not_to(owner, admin, service):
    heir = service.user()
    new_owner = {"owner_id": heir.email, "owner_sub": heir.subject}
    task, kept = await owner.create(GITHUB), await owner.create(GITHUB)
    assert "webhook_setup" not in await admin.call("PUT", f"{kept.path}/owner", new_owner | {"keep_secret": True})
    assert (await admin.get(kept.path))["trigger"]["previous_secret_expires_at"] is None

    handed = await admin.call("PUT", f"{task.path}/owner", new_owner)
    assert handed["trigger"]["previous_secret_expires_at"]
    await task.accept()  # the sender has a day to change over
    await task.update_stored({"$set": {"trigger.previous_secret_expires_at": now()}})

    async def refused():
        return (await task.deliver()).status_code == 401

    await eventually(refused)
    await task.accept(secret=handed["webhook_setup"]["secret"])


async def test_a_task_keeps_the_shared_secret_when_it_is_saved(owner):
    task = await owner.create(GITHUB)
    await task.update_stored({"$unset": {"trigger.secret_envelope": ""}})
    assert "webhook_setup" not in await owner.call("PUT", task.path, form(GITHUB, name="Renamed"))

    async def accepted():
        return (await task.deliver(secret=SHARED_SECRET)).status_code == 202

    await eventually(accepted)


async def test_the_form_of_caipe_0_6_cannot_turn_a_manual_task_into_a_webhook(owner):
    task = await owner.create()
    reply = await owner.request("PUT", task.path, form(GITHUB | {"secret": None}))
    assert (reply.status_code, (await task.read())["trigger"]["type"]) == (409, "manual")
    assert "webhook_setup" in await owner.call("PUT", task.path, form(GITHUB | {"secret": None, "filter": None}))
    assert "webhook_setup" in await owner.call("PUT", (await owner.create()).path, task_body(GITHUB))


async def test_a_playbooks_task_takes_null_for_its_prompt(owner):
    assert (await owner.create(playbook=await owner.publish("Go."), prompt=None)).created["prompt"] == ""


@pytest.mark.parametrize("role", ["playbook", "fallback"])
async def test_a_task_fails_its_check_as_soon_as_a_publish_breaks_it_and_passes_once_that_is_mended(owner, role):
    async def publish(**inputs):
        await owner.call("PUT", path, {"name": "Release", "inputs": inputs, "steps": [{"name": "go", "prompt": "Go."}]})
        await owner.post(f"{path}/publish")

    async def ack():
        return (await task.read())["last_ack"]

    path = f"/playbooks/{(playbook := await owner.publish('Go.'))}"
    task = await owner.create(GITHUB, **{role: playbook})
    await eventually(ack)
    await publish(ticket={"required": True})
    failed = await ack()
    assert (failed["ack_status"], "'Release' needs the input 'ticket'" in failed["ack_detail"]) == ("failed", True)

    async def checked_again():
        return (later := await ack())["ack_at"] != failed["ack_at"] and later

    assert (await eventually(checked_again))["ack_status"] == "failed"
    await publish()
    assert (await eventually(ack))["ack_status"] == "ok"
