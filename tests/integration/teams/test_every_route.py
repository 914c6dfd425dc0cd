"""Who may call each route. A new route fails the first test until it has a place in one of these tables."""

import importlib
import pkgutil
import re

import pytest
from fastapi import APIRouter

import app.http
from app.http.dependencies import dependants
from app.ops.status.task_list import TaskQuery
from tests.support.agent import breaks
from tests.support.comparisons import has_compared
from tests.support.events import on
from tests.support.usage import has_spent
from tests.support.users import GITHUB, MANUAL, task_body

ROLES = ("outsider", "approver", "member", "owner", "admin")
TEAM = frozenset({"member", "owner", "admin"})
MEMBERS, OWNER, ADMIN = TEAM - {"admin"}, frozenset({"owner"}), frozenset({"admin"})

# They take no identity: probes, signing in, what a sender signs, and what CAIPE's UI calls without one.
OPEN = {
    *("monitoring.about", "monitoring.health", "monitoring.ready", "reference.page", "reference.start"),
    *("reference.asset", "login.get_login_settings", "sign_in.get_session", "sign_in.sign_out"),
    *("sign_in.sign_in_by_link", "sign_in.begin_oidc_sign_in", "sign_in.finish_oidc_sign_in"),
    *("webhooks.receive_webex_event", "webhooks.receive_delivery"),
    *("webhooks.receive_follow_up", "webhooks.confirm_url"),
    *("cascade.outline_tasks", "cascade.disable_task", "cascade.delete_task", "tasks.get_settings"),
}
# Anyone who has signed in may call them, and they tell of nothing that is somebody's.
IMPERSONAL = {
    *("manifests.get_manifest_schema", "schedules.preview_schedule", "service.list_agents"),
    *("playbooks.list_templates", "views.describe_installation", "views.list_choices", "views.render"),
    "service.list_tools",
}
# They make something for the caller, and only a member or an admin can make it the team's.
CREATING = {"tasks.create_task", "playbooks.create_playbook", "playbooks.clone_template", "manifests.apply_manifest"}
# Anyone may call them, and only these are told of the team's things.
LISTS = {
    **dict.fromkeys(("tasks.list_tasks", "playbooks.list_playbooks", "runs.list_runs", "service.list_audit"), TEAM),
    **dict.fromkeys(("views.summarise_tasks", "views.recent_activity", "views.check_health"), TEAM),
    **dict.fromkeys(("views.page_tasks", "manifests.export_manifest", "events.publish_event"), MEMBERS),
    "runs.resume_runs": TEAM,
    "usage.get_usage": TEAM,
    "approvals.list_approvals": TEAM | {"approver"},
}
# Their path names one of the team's things, and only these may call them.
GUARDED = {
    **dict.fromkeys(
        (
            *("tasks.get_task", "tasks.update_task", "tasks.delete_task", "tasks.take_over_task", "tasks.pause_task"),
            *("tasks.resume_task", "views.describe_task", "schedules.backfill_task", "service.diagnose"),
            *("runs.run_task", "runs.list_task_runs", "runs.get_run", "runs.cancel_run", "runs.resume_run"),
            *("run_output.follow_run", "run_output.list_calls", "run_output.get_report"),
            *("items.list_items", "items.get_item"),
            *("deliveries.list_deliveries", "deliveries.get_delivery", "deliveries.replay_delivery"),
            *("deliveries.replay_deliveries", "deliveries.rehearse_task", "deliveries.rotate_secret"),
            *("playbooks.get_playbook", "playbooks.update_playbook", "playbooks.delete_playbook"),
            *("playbooks.check_playbook", "playbooks.publish_playbook", "playbooks.list_versions"),
            *("playbooks.get_version", "revisions.diff_version", "revisions.restore_playbook"),
            *("comparisons.compare_task", "comparisons.list_comparisons"),
            *("comparisons.get_comparison", "comparisons.cancel_comparison"),
            *("revisions.list_revisions", "revisions.get_revision", "revisions.diff_revision"),
            *("revisions.restore_task", "playbooks.take_over_playbook"),
        ),
        TEAM,
    ),
    **dict.fromkeys(("approvals.get_approval", "approvals.decide_approval"), TEAM | {"approver"}),
    **dict.fromkeys(("runs.follow_up", "runs.follow_up_run"), OWNER),
    **dict.fromkeys(("tasks.hand_over_task", "service.check_dependencies"), ADMIN),
}
EVENT = {"ce-specversion": "1.0", "ce-id": "1", "ce-source": "/tests", "ce-type": "deployed"}
BODIES = {
    "events.publish_event": {"version": 7},
    "tasks.update_task": task_body(),
    "comparisons.compare_task": {"last": 1},
    "tasks.hand_over_task": {"owner_id": "next@example.com", "owner_sub": "next"},
    "schedules.backfill_task": {"start": "2026-01-01T00:00:00Z", "end": "2026-01-02T00:00:00Z"},
    "deliveries.replay_deliveries": {"delivery_ids": ["any"]},
    "playbooks.update_playbook": {"name": "Renamed"},
    "approvals.decide_approval": {"decision": "approve"},
    "runs.follow_up": {"user_text": "Go on."},
    "runs.follow_up_run": {"user_text": "Go on."},
}


def every_route():
    names = [each.name for each in pkgutil.walk_packages(app.http.__path__, "app.http.")]
    routers = [each for name in names for each in vars(importlib.import_module(name)).values()]
    routes = [route for each in routers if isinstance(each, APIRouter) for route in each.routes]
    return {f"{route.endpoint.__module__.rpartition('.')[2]}.{route.endpoint.__name__}": route for route in routes}


ROUTES = every_route()


class Scene:
    """A team's task, with a finished run, a decided approval and one that waits, and a few things around it."""

    def __init__(self, team):
        self.team = team
        self.people = {role: getattr(team, role) for role in ROLES} | {"newcomer": team.person()}

    async def set(self):
        team, owner = self.team, self.team.owner
        playbook_id = await team.publish({"prompt": "Deploy.", "approval": True, "for_each": "`[1]`"})
        task = await team.create(GITHUB, playbook=playbook_id, approvers=[f"group:{team.on_call}"])
        await team.create(on("deployed"), prompt="Note it.")
        reviewed = await team.create(MANUAL, breaks())
        assert (await reviewed.run())["state"] == "needs_review"
        await has_spent(task, 1.5)
        approval = await owner.approval_of(run_id := await task.accept())
        await owner.decide(approval, "approve")
        await owner.finished(run_id)
        await owner.approval_of(await task.accept())
        self.ids = {"task_id": task.id, "run_id": run_id, "delivery_id": run_id, "playbook_id": playbook_id}
        self.ids |= {"approval_id": approval["id"], "owner": f"group:{team.name}", "version": 1, "number": 1}
        self.ids |= {"template_id": "orchestrator", "comparison_id": await has_compared(task), "step": 0, "index": 0}
        return self

    async def call(self, role, name, body=None, ids=None, **params):
        """With an outdated `If-Match`, so that whoever is let in changes nothing."""
        route, user = ROUTES[name], self.people[role]
        prefix = "/console" if route.endpoint.__module__.startswith("app.http.console") else ""
        url = self.team.deployment.urls[0] + prefix + route.path.format(**ids or self.ids)
        headers = user.headers | {"If-Match": '"outdated"'} | EVENT
        return await self.team.deployment.http.request(
            min(route.methods), url, json=body or BODIES.get(name), headers=headers, params=params
        )


@pytest.fixture(scope="module")
async def scene(new_team):
    return await Scene(new_team()).set()


def test_every_route_has_one_place():
    assert sorted([*OPEN, *IMPERSONAL, *CREATING, *LISTS, *GUARDED]) == sorted(ROUTES)
    assert {name for name, route in ROUTES.items() if not getattr(route, "needs_caller", False)} == OPEN
    named = re.compile(r"{(?!template_id|agent_id)")
    assert [name for name in (*IMPERSONAL, *CREATING, *LISTS) if named.search(ROUTES[name].path)] == []


@pytest.mark.parametrize("name", GUARDED)
async def test_a_route_lets_in_only_those_in_its_row(scene, name):
    replies = {role: await scene.call(role, name) for role in ROLES}
    assert {role for role, reply in replies.items() if reply.status_code not in (403, 404)} == GUARDED[name]
    assert [reply.text for reply in replies.values() if reply.status_code == 422 or reply.status_code >= 500] == []

    unknown = scene.ids | dict.fromkeys(("task_id", "run_id", "playbook_id"), "none")
    unknown |= {"approval_id": "none.1", "owner": "group:none"}
    for role in {"outsider", "approver"} - GUARDED[name]:
        missing = await scene.call(role, name, ids=unknown)
        assert (replies[role].status_code, replies[role].text) == (missing.status_code, missing.text)


@pytest.mark.parametrize("name", LISTS)
async def test_a_list_tells_anyone_else_what_it_tells_a_newcomer(scene, name):
    body = {"run_ids": [scene.ids["run_id"]]} if name == "runs.resume_runs" else None
    nothing = (await scene.call("newcomer", name, body)).raise_for_status().text
    told = {role for role in ROLES if (await scene.call(role, name, body)).raise_for_status().text != nothing}
    assert told == LISTS[name]


@pytest.mark.parametrize("name", [name for name in LISTS if ROUTES[name].methods == {"GET"}])
async def test_no_filter_or_cursor_tells_an_outsider_what_exists(scene, name):
    ids, team = scene.ids, scene.team
    probes = {
        **dict.fromkeys(("task_id", "shown"), ids["task_id"]),
        **dict.fromkeys(("search", "parent_run_id"), ids["run_id"]),
        "cursor": ids["approval_id" if name == "approvals.list_approvals" else "run_id"],
        "owner": team.owner.email,
        "team": team.name,
    }
    taken = {query.alias for each in dependants(ROUTES[name].dependant) for query in each.query_params}
    for parameter in probes.keys() & (TaskQuery.model_fields.keys() if name == "views.page_tasks" else taken):
        values = (probes[parameter], f"none{probes[parameter]}")
        replies = [await scene.call("outsider", name, **{parameter: value}) for value in values]
        real, unknown = (reply.text.replace(value, "") for reply, value in zip(replies, values, strict=True))
        assert real == unknown, parameter


@pytest.mark.parametrize("name", sorted(CREATING))
async def test_only_a_member_or_an_admin_makes_something_the_teams(scene, team, name):
    task = task_body(team=team.name)
    bodies = {"tasks.create_task": task, "manifests.apply_manifest": {"tasks": [task | {"key": "nightly"}]}}
    body = bodies.get(name, {"name": "Release", "team": team.name})
    assert {role for role in ROLES if (await Scene(team).call(role, name, body, scene.ids)).is_success} == TEAM
