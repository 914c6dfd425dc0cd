"""Who did what."""

import asyncio
from itertools import product

from tests.support.agent import fails
from tests.support.deployment import deploy
from tests.support.relay import MongoRelay
from tests.support.users import GITHUB, MANUAL, task_body
from tests.support.waiting import eventually


async def trail(user, **filters):
    """Oldest first."""
    return (await user.get("/audit", **filters))[::-1]


async def test_the_record_names_who_and_what_but_no_value_and_outlives_the_task(service, owner, admin):
    task = await owner.create(MANUAL, fails("no"))
    await task.edit(prompt="A confidential prompt.", read_only=True)
    run = (await task.run())["run_id"]
    await owner.post(f"{task.path}/pause")
    await admin.post("/runs/resume", {"run_ids": [run]})
    await admin.post(f"/runs/{run}/cancel")
    stranger = service.user()
    assert (await stranger.request("DELETE", task.path)).status_code == 403
    await admin.call("DELETE", task.path)

    entries = await trail(owner)
    assert [(each["action"], each["actor"], each["run_id"], each["fields"]) for each in entries] == [
        ("create_task", owner.email, None, []),
        ("update_task", owner.email, None, ["prompt", "read_only"]),
        ("run_task", owner.email, run, []),
        ("pause_task", owner.email, None, []),
        ("resume_run", admin.email, run, []),
        ("cancel_run", admin.email, run, []),
        ("delete_task", admin.email, None, []),
    ]
    assert all(each["confirmed"] for each in entries)
    assert "confidential" not in str(entries)
    assert await trail(admin, task_id=task.id) == entries
    assert await trail(owner, cursor=entries[3]["id"], limit=2) == entries[1:3]
    assert await trail(stranger, task_id=task.id, owner=owner.email) == []


async def test_playbooks_decisions_and_hand_overs_are_recorded(service, owner, admin):
    playbook = await owner.publish({"prompt": "Deploy.", "approval": True})
    task = await owner.create(playbook=playbook)
    await owner.decide(await owner.approval_of(await task.start()), "reject")
    heir = service.user()
    await admin.call("PUT", f"{task.path}/owner", {"owner_id": heir.email, "owner_sub": heir.subject})

    created, published, _, _, decided, handed_over = await trail(owner)
    assert (created["action"], published["action"]) == ("create_playbook", "publish_playbook")
    assert created["playbook_id"] == published["playbook_id"] == playbook
    assert (decided["task_id"], decided["decision"]) == (task.id, "rejected")
    assert await trail(heir) == [handed_over]


async def test_a_decision_or_a_cancellation_is_recorded_once_however_often_it_is_made(owner, admin):
    task = await owner.create(playbook=await owner.publish(*[{"prompt": "Deploy.", "approval": True}] * 2))
    approval = await owner.approval_of(run_id := await task.start())
    replies = await asyncio.gather(owner.decide(approval, "approve"), admin.decide(approval, "approve"))
    [decider] = {reply.json()["decided_by"] for reply in replies}
    await owner.approval_of(run_id)
    for user in (owner, admin):
        assert (await user.decide(approval, "approve")).status_code == 200
        await user.post(f"/runs/{run_id}/cancel")

    assert [(each["action"], each["actor"]) for each in await trail(owner, task_id=task.id)][2:] == [
        ("decide_approval", decider),
        ("cancel_run", owner.email),
    ]


async def test_each_replay_that_makes_a_run_is_recorded_and_no_other(owner, admin):
    task = await owner.create(GITHUB | {"condition": "wanted"})
    for number in range(2):
        await task.deliver({"number": number})
    first, second = [each["id"] for each in await owner.get(f"{task.path}/deliveries")][::-1]
    await task.edit(trigger=GITHUB | {"condition": None})

    replay = f"{task.path}/deliveries/replay"
    replayed = await admin.post(replay, {"delivery_ids": [first, "unknown", second]})
    runs = {each["id"]: each["run_id"] for each in replayed}
    again = await owner.post(replay, {"delivery_ids": [first, "unknown"]})
    assert {each["outcome"] for each in again} == {"duplicate", "rejected"}
    assert (await owner.post(f"{task.path}/deliveries/{second}/replay"))["outcome"] == "duplicate"

    entries = (await trail(owner, task_id=task.id))[2:]
    assert [(each["action"], each["actor"], each["delivery_id"], each["run_id"]) for each in entries] == [
        ("replay_delivery", admin.email, each, runs[each]) for each in (first, second)
    ]


async def test_a_rotation_is_recorded_without_its_secret(owner):
    task = await owner.create(GITHUB)
    await owner.post(f"{task.path}/test")
    await owner.post(f"{task.path}/rotate-secret", {"secret": "the-next-secret-for-this-task-of-ours"})
    entries = await trail(owner)
    assert [each["action"] for each in entries] == ["create_task", "rotate_secret"]
    assert "the-next-secret" not in str(entries) + owner.deployment.logs()


async def test_what_comes_with_no_identity_is_recorded_by_its_channel(service, owner):
    task = await owner.create()
    await task.synced()
    await task.workflow.signal("pause")
    await task.workflow.signal("run-now")
    await eventually(lambda: trail(owner, action="run_task"))
    await service.http.put(owner.url(task.path), json={"enabled": False})
    await service.http.delete(owner.url(task.path))

    assert [(each["action"], each["via"], each["actor"]) for each in (await trail(owner))[1:]] == [
        ("pause_task", "temporal", None),
        ("run_task", "temporal", None),
        ("disable_task", "cascade", None),
        ("delete_task", "cascade", None),
    ]


async def test_a_request_that_is_refused_or_changes_nothing_leaves_no_entry(owner):
    playbook = await owner.publish("Deploy.")
    task = await owner.create()
    await owner.post(f"{task.path}/pause")
    before = await trail(owner)

    await task.edit()
    await owner.post(f"{task.path}/pause")
    await owner.post(f"/playbooks/{playbook}/publish")
    await owner.call("PUT", f"/playbooks/{playbook}", await owner.get(f"/playbooks/{playbook}"))
    assert (await owner.request("DELETE", task.path, headers={"If-Match": '"stale"'})).status_code == 412
    assert await trail(owner) == before


async def request_for(action, owner):
    """The id that the action's write names, and a request that asks for the action."""
    task, key = await owner.create(), {"Idempotency-Key": "the-key"}
    match action:
        case "create_playbook":
            return owner.email, ("POST", "/playbooks", {"name": "Release"}, key)
        case "publish_playbook":
            draft = await owner.post("/playbooks", {"name": "Release", "steps": [{"name": "a", "prompt": "Ship."}]})
            return draft["id"], ("POST", f"/playbooks/{draft['id']}/publish", None, {})
        case "update_task":
            return task.id, ("PUT", task.path, task_body(), {})
        case "delete_task":
            return task.id, ("DELETE", task.path, None, {})
        case "run_task":
            return task.id, ("POST", f"{task.path}/run", None, key)
        case "cancel_run":
            run_id = await task.start()
            return run_id, ("POST", f"/runs/{run_id}/cancel", None, {})


async def test_a_crash_loses_no_entry_and_a_retry_doubles_none(servers, tmp_path):
    actions = ["create_playbook", "publish_playbook", "update_task", "delete_task", "run_task", "cancel_run"]
    async with MongoRelay(servers.mongodb_uri).serving() as relay, deploy(servers, tmp_path, workers=0) as service:
        cases = []
        for action, done in product(actions, (False, True)):
            owner = service.user()
            cases.append((action, done, owner, *await request_for(action, owner)))

        doomed, sending = await service.add_api(MONGODB_URI=f"mongodb://{relay.address}"), []
        for action, done, owner, subject, (method, path, body, headers) in cases:
            # A deletion is noted before it is made, and an edit first keeps the last revision.
            writes = 2 if action in ("delete_task", "update_task") else 1
            relay.stick(marks := (subject, owner.email), after_writes=1 + writes * done)
            url = f"{service.urls[1]}/api/v1{path}"
            sending.append(
                asyncio.create_task(service.http.request(method, url, json=body, headers=owner.headers | headers))
            )
            await eventually(lambda marks=marks: marks in relay.stuck, f"{action} to be stuck")
        await doomed.kill()
        await asyncio.gather(*sending, return_exceptions=True)

        for action, done, owner, _, (method, path, body, headers) in cases:
            assert [each["confirmed"] for each in await trail(owner, action=action)] == [False], action
            retry = await owner.request(method, path, body, headers=headers)
            assert retry.is_success == (not done or action != "delete_task"), action
            # Where the first request had done the work, its own entry stays, and the retry adds none.
            entries = await trail(owner, action=action)
            assert [(each["actor"], each["confirmed"]) for each in entries] == [(owner.email, not done)], action
