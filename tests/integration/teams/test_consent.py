"""Nobody's words run under another's identity without that person's consent."""

import pytest

from tests.support.agent import fails, frame, says, streams
from tests.support.events import emit, on
from tests.support.scripted import calls_tools, completes
from tests.support.teams import edit
from tests.support.users import GITHUB, MANUAL
from tests.support.waiting import eventually


def spoken(task):
    """Each message's first line, and as whom it was sent."""
    return [(call.message.partition("\n")[0], call.subject) for call in task.calls]


async def republish(user, playbook_id, prompt):
    await edit(user, f"/playbooks/{playbook_id}", steps=[{"name": "only", "prompt": prompt}])
    return await user.post(f"/playbooks/{playbook_id}/publish")


@pytest.mark.parametrize("role", ["member", "admin"])
async def test_whoever_changes_what_a_task_does_becomes_its_owner(team, role):
    task, editor = await team.create(prompt="First."), getattr(team, role)
    renamed = await edit(editor, task.path, name="Renamed", description="Tidied.", enabled=False)
    assert renamed.json()["owner_id"] == team.owner.email
    await editor.finished((await editor.post(f"{task.path}/run"))["run_id"])

    assert (await edit(editor, task.path, prompt="Second.")).json()["owner_id"] == editor.email
    await task.run()
    assert spoken(task) == [("First.", team.owner.subject), ("Second.", editor.subject)]


@pytest.mark.parametrize(
    "trigger", [GITHUB | {"payload_schema": {"type": "object"}}, {"type": "cron", "schedule": "H 3 1 1 *"}, on("built")]
)
async def test_switching_a_task_off_and_on_is_no_change(team, trigger):
    task = await team.create(trigger, playbook=await team.publish("One."), budget={"max_runs_per_day": 5})
    if task.secret:
        await team.owner.post(f"{task.path}/rotate-secret")
    for enabled in (False, True):
        assert (await edit(team.member, task.path, enabled=enabled)).json()["owner_id"] == team.owner.email


async def test_an_admin_shares_a_task_as_it_is_but_answers_for_any_change_made_with_a_move(team):
    playbook_id = await team.owner.publish("First.")
    task = await team.owner.create(playbook=playbook_id)
    await republish(team.admin, playbook_id, "Second.")  # without a team, an admin acts for the owner
    for path in (f"/playbooks/{playbook_id}", task.path):
        await edit(team.admin, path, team=team.name)
    await task.run()
    assert spoken(task) == [("Second.", team.owner.subject)]
    moved = await edit(team.admin, task.path, team=None, playbook=None, prompt="Third.")
    assert moved.json()["owner_id"] == team.admin.email


async def test_a_restore_a_new_secret_and_any_setting_count_as_changes(team):
    task = await team.create(GITHUB, prompt="First.")
    await task.edit(prompt="Second.")
    changes = [
        lambda user: user.post(f"{task.path}/revisions/1/restore"),
        lambda user: user.post(f"{task.path}/rotate-secret"),
        lambda user: edit(user, task.path, approvers=[user.email]),
        lambda user: edit(user, task.path, team_may_instruct=True),
        lambda user: edit(user, task.path, follow_up_users=[user.email]),
        lambda user: edit(user, task.path, read_only=True),
    ]
    for change in changes:
        await change(member := team.person(team.name))
        assert [(await task.read())[field] for field in ("owner_id", "owner_sub")] == [member.email, member.subject]


async def test_a_new_owner_is_told_who_else_can_put_words_into_its_runs(team):
    task = await team.create(GITHUB, prompt="First.", approvers=["dba@example.com"], team_may_instruct=True)
    assert "notes" not in await task.edit(prompt="Second.")
    assert "notes" not in (await edit(team.member, task.path, name="Renamed")).json()
    others = f"Its agent also takes answers or instructions from the members of {team.name}, dba@example.com."
    last = team.owner
    for route in ("take-over", "revisions/1/restore", "rotate-secret"):
        owner, secret, rest = (await (member := team.person(team.name)).post(f"{task.path}/{route}"))["notes"]
        assert (last.email in owner, f"rotate-secret {task.id} --overlap 0" in secret, rest) == (True, True, others)
        last = member
    ended = await team.member.post(f"{task.path}/rotate-secret", {"overlap_seconds": 0})
    assert ended["notes"][1:] == [others]

    new_owner = {"owner_id": team.owner.email, "owner_sub": team.owner.subject}
    await team.admin.call("PUT", f"{task.path}/owner", new_owner)
    resumed = await team.owner.post(f"{task.path}/resume")
    assert "webhook secret" in resumed["notes"][1]
    assert (await team.owner.request("PUT", task.path, resumed)).status_code == 200


async def test_inputs_follow_ups_and_events_need_the_owners_leave(team):
    task = await team.create(on("built"), inputs={"depth": 1})
    run_id = (await team.member.post(f"{task.path}/run", {"inputs": {"depth": 1}}))["run_id"]
    await team.member.finished(run_id)

    async def attempts(user):
        inputs = await user.request("POST", f"{task.path}/run", {"inputs": {"depth": 2}})
        follow_up = await user.request("POST", f"/runs/{run_id}/follow-up", {"user_text": "More."})
        return (
            inputs.status_code,
            follow_up.status_code,
            (await emit(user, "built", {})).get(task.id, {}).get("outcome"),
        )

    assert await attempts(team.member) == (403, 403, "rejected")
    assert await attempts(team.admin) == (403, 403, None)
    assert (len(await task.runs()), await team.owner.get(f"{task.path}/deliveries")) == (1, [])
    await task.edit(team_may_instruct=True)
    assert await attempts(team.member) == (200, 202, "accepted")
    assert await attempts(team.admin) == (403, 403, None)


async def test_a_form_takes_answers_from_the_owner_and_the_approvers_only(team):
    form = frame("input_required", interrupt_id="i", type="form_input", prompt="Where?", fields=[{"field_name": "to"}])
    task = await team.create(MANUAL, streams(form), says("Done."), approvers=[team.approver.email.upper()])
    approval = await team.owner.approval_of(run_id := await task.start())
    assert not (await team.member.get(f"/approvals/{approval['id']}"))["may_approve"]
    assert (await team.member.decide(approval, "approve", values={"to": "prod"})).status_code == 403
    assert (await team.approver.decide(approval, "approve", values={"to": "test"})).status_code == 200
    assert (await team.owner.finished(run_id))["state"] == "success"


@pytest.mark.parametrize(("role", "told"), [("member", False), ("owner", True), ("approver", True)])
async def test_a_members_comment_on_a_rejected_tool_call_is_kept_from_the_model(team, agents, role, told):
    model, decider = agents.script(), getattr(team, role)
    model.plays(calls_tools(model.call("delete_note", "all")), completes("Done."))
    task = await team.create(approvers=[f"group:{team.on_call}"], **model.fields)
    approval = await team.owner.approval_of(run_id := await task.start())
    [listed] = await decider.get("/approvals")
    assert model.mark in listed["question"]["tools"][0]["arguments"]
    assert (await decider.decide(approval, "reject", comment="Not today.")).json()["comment"] == "Not today."
    await team.owner.run_in(run_id, "success")
    assert ("Not today." in str(model.requests), model.made) == (told, [])


async def test_a_tool_call_that_was_approved_for_one_owner_is_not_made_for_the_next(team, agents):
    model = agents.script()
    model.plays(calls_tools(model.call("delete_note", "all")), completes("Done."))
    task = await team.create(**model.fields)
    first = await team.owner.approval_of(run_id := await task.start())
    await team.owner.post(f"{task.path}/pause")
    await team.owner.decide(first, "approve")
    await team.member.post(f"{task.path}/take-over")
    await team.member.run_in(run_id, "needs_review")
    await team.member.post(f"{task.path}/resume")
    await team.member.post(f"/runs/{run_id}/resume")
    assert ((await team.member.approval_of(run_id))["id"] != first["id"], model.made) == (True, [])


async def test_anothers_version_waits_until_the_owner_agrees_to_it(team):
    playbook_id = await team.publish("First.")
    task = await team.create(playbook=playbook_id)
    published = await republish(team.member, playbook_id, "Second.")
    assert [each["task_id"] for each in published["waits"]] == [task.id]
    await task.edit(timeout_seconds=60)  # which is no agreement to what the owner may not have seen
    assert [each["published_by"] for each in (await task.read())["unaccepted"]] == [team.member.email]
    await task.run()

    await team.owner.post(f"{task.path}/take-over")
    await task.run()
    await republish(team.admin, playbook_id, "Third.")
    await task.run()
    await team.member.post(f"{task.path}/take-over")
    await task.run()
    owner, member = team.owner.subject, team.member.subject
    assert spoken(task) == [("First.", owner), ("Second.", owner), ("Second.", owner), ("Third.", member)]


async def test_an_edit_that_takes_a_task_over_keeps_the_version_that_it_runs(team):
    playbook_id = await team.publish("First.")
    task = await team.create(GITHUB, playbook=playbook_id)
    await republish(team.owner, playbook_id, "Second.")
    await republish(team.admin, playbook_id, "Unseen.")
    rotator = team.person(team.name)
    assert (await edit(team.member, task.path, timeout_seconds=60)).status_code == 200
    await task.run()
    await rotator.post(f"{task.path}/rotate-secret")
    await task.run()
    assert spoken(task) == [("Second.", team.member.subject), ("Second.", rotator.subject)]
    assert [each["version"] for each in (await task.read())["unaccepted"]] == [3]


@pytest.mark.parametrize("why", ["handed over", "another fallback", "the fallback's version is newer"])
async def test_an_edit_that_cannot_keep_the_version_is_refused_until_that_is_accepted(team, why):
    playbook_id, fallback_id, member = await team.publish("First."), await team.publish("Undo."), team.member
    task, change = await team.create(playbook=playbook_id, fallback=fallback_id), {"timeout_seconds": 60}
    await republish(team.admin, playbook_id, "Unseen.")
    if why == "handed over":
        await team.admin.call("PUT", f"{task.path}/owner", {"owner_id": member.email, "owner_sub": member.subject})
    elif why == "another fallback":
        change = {"fallback": await team.publish("Tell.")}
    else:
        await republish(team.owner, fallback_id, "Undo all.")
    refusal = await edit(member, task.path, **change)
    assert (refusal.status_code, f"version 2 of the playbook {playbook_id}" in refusal.text) == (409, True)
    await member.post(f"{task.path}/take-over")
    assert (await edit(member, task.path, **change)).status_code == 200


async def test_a_fallback_and_a_task_outside_the_team_wait_too(team):
    fallback_id = await team.publish("First.")
    task = await team.owner.create(MANUAL, fails("No."), says("Told."), fallback=fallback_id)
    assert (await republish(team.member, fallback_id, "Second."))["waits"] == []  # the member may not see the task
    refusal = await team.member.request("DELETE", f"/playbooks/{fallback_id}")
    assert (refusal.status_code, task.id in refusal.text) == (409, False)
    await edit(team.owner, f"/playbooks/{fallback_id}", team=None)
    await task.run()
    await task.called(2)
    assert spoken(task)[1] == ("First.", team.owner.subject)


async def test_what_was_queued_runs_as_the_new_owner_only_in_their_words(team):
    task = await team.create(GITHUB, prompt="First.")
    await team.owner.post(f"{task.path}/pause")
    delivery, with_inputs = await task.accept(), await task.start({"inputs": {"also": "mine"}})
    await edit(team.member, task.path, prompt="Second.")
    await team.member.post(f"{task.path}/resume")
    assert (await team.member.finished(delivery))["state"] == "success"
    held = await team.member.finished(with_inputs)
    assert (held["state"], held["reason"]) == ("needs_review", "owner_changed")
    assert spoken(task) == [("Second.", team.member.subject)]

    assert (await team.owner.request("POST", f"/runs/{with_inputs}/resume")).status_code == 403
    await team.member.post(f"/runs/{with_inputs}/resume")
    await team.member.run_in(with_inputs, "success")
    assert spoken(task)[1] == ("First.", team.member.subject)


async def test_a_run_that_has_begun_stops_for_the_new_owner(team):
    task = await team.create(playbook=await team.publish("First.", {"prompt": "Second.", "approval": True}))
    approval = await team.owner.approval_of(run_id := await task.start())
    await team.member.post(f"{task.path}/take-over")
    await team.member.run_in(run_id, "needs_review")
    assert (await team.owner.decide(approval, "approve")).status_code == 409
    assert spoken(task) == [("First.", team.owner.subject)]


async def test_an_admin_cannot_make_a_member_answer_for_a_task(team):
    task, member = await team.create(), team.member
    for_another = await team.admin.request("POST", "/tasks", await task.read() | {"owner_id": member.email})
    assert for_another.status_code == 403

    await edit(team.admin, task.path, prompt="An admin's.")
    await team.admin.call("PUT", f"{task.path}/owner", {"owner_id": member.email, "owner_sub": member.subject})
    run_id = await task.start()
    for other in (team.admin, team.owner):
        assert (await other.request("POST", f"{task.path}/resume")).status_code == 403
    assert "has to resume it" in (await member.get(f"/runs/{run_id}"))["waiting"]["message"]
    await member.post(f"{task.path}/resume")
    await member.run_in(run_id, "success")
    assert spoken(task) == [("An admin's.", member.subject)]


@pytest.mark.parametrize(("publisher", "route"), [("owner", "take-over"), ("admin", "take-over"), ("owner", "resume")])
async def test_taking_over_agrees_to_no_version_published_since_the_task_was_read(team, publisher, route):
    playbook_id, member = await team.publish("First."), team.member
    task = await team.create(playbook=playbook_id)
    if route == "resume":
        await team.admin.call("PUT", f"{task.path}/owner", {"owner_id": member.email, "owner_sub": member.subject})

    async def read():
        return {"latest_versions": (await member.get(task.path))["latest_versions"]}

    seen = await read()
    await republish(getattr(team, publisher), playbook_id, "Second.")
    refusal = await member.request("POST", f"{task.path}/{route}", seen)
    assert (refusal.status_code, "Version 2 of" in refusal.text) == (412, True)
    await member.post(f"{task.path}/{route}", await read())
    await task.run()
    assert spoken(task) == [("Second.", member.subject)]


async def test_a_hand_over_warns_that_the_new_owner_may_not_be_in_the_team(team):
    task, outsider = await team.create(), team.person()
    new_owner = {"owner_id": outsider.email, "owner_sub": outsider.subject}
    [note] = (await team.admin.call("PUT", f"{task.path}/owner", new_owner))["notes"]
    assert f"whether {outsider.email} is in the team {team.name}" in note


@pytest.mark.parametrize("keep_secret", [False, True])
async def test_a_hand_over_says_that_the_old_secret_still_works_and_how_to_end_it(team, keep_secret):
    task, heir = await team.owner.create(GITHUB), team.outsider
    new_owner = {"owner_id": heir.email, "owner_sub": heir.subject, "keep_secret": keep_secret}
    [note] = (await team.admin.call("PUT", f"{task.path}/owner", new_owner))["notes"]
    assert f"run as {heir.email}. `autonomous tasks rotate-secret {task.id} --overlap 0`" in note
    await heir.finished(await task.accept())
    await heir.post(f"{task.path}/rotate-secret", {"overlap_seconds": 0})

    async def refused():
        return (await task.deliver()).status_code == 401

    await eventually(refused)
