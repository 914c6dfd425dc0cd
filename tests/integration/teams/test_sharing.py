"""What follows a task's team, and what its approvers may do."""

import asyncio
import time

import pytest

from tests.support.agent import breaks, content
from tests.support.teams import edit
from tests.support.usage import has_spent
from tests.support.users import MANUAL

GATED = {"prompt": "Deploy.", "approval": True}


async def seen_by(user, task):
    """The lists that tell the user of the task."""
    routes = ("/tasks", "/runs", "/runs?state=needs_review", "/approvals", "/audit", "/usage")
    return {route for route in routes if task.id in (await user.request("GET", route)).text}


async def test_the_lists_follow_a_task_into_a_team_to_another_and_out(team):
    second, owner = f"{team.name}-2", team.owner
    team.regroup(owner, team.name, second)
    first_member, second_member = team.member, team.person(second)
    task = await owner.create(MANUAL, breaks())
    await task.run()
    await has_spent(task, 1.5)
    await task.edit(playbook=await owner.publish(GATED))
    await owner.approval_of(await task.start())
    everything = await seen_by(owner, task)
    assert len(everything) == 6

    for name, sees, blind in ((team.name, first_member, second_member), (second, second_member, first_member)):
        await task.edit(team=name)
        assert (await seen_by(sees, task), await seen_by(blind, task)) == (everything, set())
        health = await sees.get(f"/workspaces/group:{name}/automation/diagnostics")
        assert (health["runs"]["needs_review"], health["approvals"]["pending"]) == (1, 1)
        assert health["reports"]["retained_sources"] == 2
    assert (await edit(second_member, task.path, team=None)).status_code == 403
    assert (await edit(owner, task.path, team="another")).status_code == 403
    await task.edit(team=None)
    assert (await seen_by(owner, task), await seen_by(second_member, task)) == (everything, set())


async def test_a_members_own_runs_and_the_teams_are_paged_as_one_list(team):
    shared, own = await team.create(), await team.member.create()
    run_ids = [(await task.run())["run_id"] for task in (shared, own, shared, own, shared)]
    first = await team.member.get("/runs", limit=3)
    rest = await team.member.get("/runs", limit=3, cursor=first[-1]["run_id"])
    assert [run["run_id"] for run in first + rest] == run_ids[::-1]
    assert [run["run_id"] for run in await team.member.get("/runs", team=team.name, order="oldest")] == run_ids[::2]


async def test_a_put_that_omits_the_team_keeps_it_and_the_audit_outlives_a_deletion(team):
    task, playbook_id = await team.create(approvers=["lead@example.com"]), await team.publish("One.")
    known_to_caipe = {name: task.created[name] for name in ("name", "prompt", "dynamic_agent_id", "trigger")}
    saved = await team.owner.call("PUT", task.path, known_to_caipe)
    assert (saved["team"], saved["approvers"]) == (team.name, ["lead@example.com"])
    assert (await team.member.call("PUT", f"/playbooks/{playbook_id}", {"name": "Renamed"}))["team"] == team.name

    await team.owner.call("DELETE", task.path)
    await team.owner.call("DELETE", f"/playbooks/{playbook_id}")
    actions = {entry["action"] for entry in await team.person(team.name).get("/audit")}
    assert actions >= {"create_task", "delete_task", "publish_playbook", "delete_playbook"}


async def test_a_playbook_stays_in_the_team_while_anothers_task_runs_it(team):
    playbook_id = await team.publish("One.")
    task = await team.member.create(team=team.name, playbook=playbook_id)
    assert (await edit(team.member, f"/playbooks/{playbook_id}", team=None)).status_code == 403
    refusal = await edit(team.owner, f"/playbooks/{playbook_id}", team=None)
    assert (refusal.status_code, task.id in refusal.text) == (409, True)


async def test_whoever_leaves_the_group_keeps_what_they_own_until_a_member_takes_it_over(team):
    playbook_id = await team.publish("One.")
    paths = [(await team.create(playbook=playbook_id)).path, f"/playbooks/{playbook_id}"]
    leaver = team.regroup(team.owner)
    for path in paths:
        assert (await edit(leaver, path, team=None)).status_code == 403
        await team.member.post(f"{path}/take-over")
        assert (await leaver.request("GET", path)).status_code == 404


async def talks_on(wire):
    while True:
        await wire.write(content("More. "))
        await asyncio.sleep(0.2)


async def test_a_stream_ends_when_its_task_leaves_the_readers_team(team):
    task = await team.create(MANUAL, talks_on)
    run_id, member = await task.start(), team.member
    async with team.deployment.http.stream(
        "GET", member.url(f"/runs/{run_id}/events"), headers=member.headers
    ) as reply:
        lines = reply.aiter_lines()
        while await anext(lines) != "event: text":
            pass
        await task.edit(team=None)
        assert "event: end" not in [line async for line in lines]
    await team.owner.post(f"/runs/{run_id}/cancel")


@pytest.mark.parametrize("group", ["the team", "admins"])
async def test_a_stream_ends_with_its_readers_token(team, group):
    run_id = await (await team.create(MANUAL, talks_on)).start()
    await team.owner.run_in(run_id, "running")
    reader = team.regroup(team.member, team.name if group == "the team" else group, exp=int(time.time()) + 5)
    reply = await asyncio.wait_for(reader.request("GET", f"/runs/{run_id}/events"), 60)
    assert (reply.status_code, "event: text" in reply.text, "event: end" in reply.text) == (200, True, False)
    await team.owner.post(f"/runs/{run_id}/cancel")


async def test_a_member_can_list_by_owner_and_an_outsider_finds_nothing_that_way(team):
    task, _ = await team.create(), await team.member.create(team=team.name)
    for route, field in (("/tasks", "id"), ("/audit", "task_id")):
        for reader in (team.member, team.admin):
            found = await reader.get(route, owner=team.owner.email.upper(), team=team.name)
            assert [each[field] for each in found] == [task.id]
        assert await team.outsider.get(route, owner=team.owner.email) == []


async def test_whoever_misspells_a_team_is_told_their_own_groups(team):
    misspelt = await team.member.request("GET", f"/tasks?team=group:{team.name}")
    assert misspelt.json()["detail"].endswith(f"You are in: {team.name}.")
    groupless = await team.person().request("GET", f"/tasks?team={team.name}")
    assert groupless.json()["detail"].endswith("Your sign-in names no groups.")


async def test_a_gates_approvers_take_the_place_of_the_tasks_for_that_request_alone(team):
    dba, approver = team.person(), team.approver
    playbook_id = await team.publish(GATED, {"prompt": "Migrate.", "approval": {"approvers": [dba.email]}})
    task = await team.create(playbook=playbook_id, approvers=[f"group:{team.on_call}"])
    run_id = await task.start()
    for asked, other in ((approver, dba), (dba, approver)):
        approval = await team.owner.approval_of(run_id)
        [listed] = await asked.get("/approvals")
        assert (listed["id"], listed["may_approve"], listed["may_view_run"]) == (approval["id"], True, False)
        assert listed["requested_by"] == team.owner.email
        assert (await other.get("/approvals"), (await other.decide(approval, "approve")).status_code) == ([], 404)
        assert (await asked.decide(approval, "approve")).status_code == 200
    await team.owner.run_in(run_id, "success")


async def test_a_task_without_a_team_can_have_approvers_and_lose_them_at_once(team):
    owner, approver = team.owner, team.approver
    task = await owner.create(playbook=await owner.publish(GATED), approvers=[approver.email])
    approval = await owner.approval_of(await task.start())
    assert (await approver.get(f"/approvals/{approval['id']}"))["prompt"] == "Deploy."
    assert (await approver.request("GET", task.path)).status_code == 403
    await task.edit(approvers=None)
    assert (await approver.decide(approval, "approve")).status_code == 403


async def test_whoever_started_a_run_cannot_approve_it_if_that_is_prevented(team):
    gate = {"prompt": "Deploy.", "approval": {"prevent_self_approval": True}}
    task = await team.create({"type": "webhook", "provider": "github"}, playbook=await team.publish(gate))

    async def by_hand(user):
        return (await user.post(f"{task.path}/run"))["run_id"]

    for requester, start in ((team.member, by_hand), (team.admin, by_hand), (team.owner, lambda _: task.accept())):
        approval = await team.owner.approval_of(run_id := await start(requester))
        assert (await requester.decide(approval, "approve")).status_code == 403
        assert (await team.person(team.name).decide(approval, "approve")).status_code == 200
        await team.owner.run_in(run_id, "success")
    approval = await team.owner.approval_of(await task.start())
    assert (await team.owner.decide(approval, "reject")).status_code == 200


@pytest.mark.parametrize("role", ["owner", "member"])
async def test_allowing_self_approval_frees_only_later_runs(team, role):
    task = await team.create(playbook=await team.publish(GATED), prevent_self_approval=True)
    editor = getattr(team, role)
    approval = await editor.approval_of(run_id := (await editor.post(f"{task.path}/run"))["run_id"])
    assert (await edit(editor, task.path, prevent_self_approval=False)).status_code == 200
    if role == "member":  # who has become the owner
        await editor.run_in(run_id, "needs_review")
    else:
        assert (await editor.decide(approval, "approve")).status_code == 403
        await editor.decide(approval, "reject")
        await editor.finished(run_id)
    await editor.post(f"/runs/{run_id}/resume")
    assert (await editor.decide(await editor.approval_of(run_id), "approve")).status_code == 403
    await editor.post(f"/runs/{run_id}/cancel")

    later = await editor.approval_of((await editor.post(f"{task.path}/run"))["run_id"])
    assert (await editor.decide(later, "approve")).status_code == 200
