"""System templates, and the reports of runs."""

import json
from io import BytesIO

from pypdf import PdfReader

from tests.support.agent import fails, says
from tests.support.users import MANUAL


async def test_readiness_follows_the_callers_agents(owner, service):
    service.agent.missing |= {"repository-operator", "absent"}
    templates = {each["id"]: each for each in await owner.get("/templates")}

    assert sorted(each["kind"] for each in templates.values()) == ["agent"] * 4 + ["playbook"] * 3
    assert {name for name, each in templates.items() if each["readiness"] == "needs_setup"} == {
        "repository-operator",
        "repository-operation",
    }
    assert "HTTP 404" in templates["repository-operation"]["reasons"][0]
    assert (templates["cluster-triage"]["readiness"], templates["cluster-triage"]["reasons"]) == ("ready", [])
    assert owner.subject in {form["requested_subject"] for form in service.agent.exchanges}
    for agent, readiness in (("mine", "ready"), ("absent", "needs_setup")):
        assert {each["readiness"] for each in await owner.get("/templates", dynamic_agent_id=agent)} == {readiness}


async def test_a_clone_is_the_callers_own_draft_with_their_agents(owner):
    body = {"name": "Mine", "agents": {"incident-reporter": "writer"}, "dynamic_agent_id": "sre"}
    clone = await owner.post("/templates/cluster-triage/clone", body)
    plain = await owner.post("/templates/cluster-triage/clone")

    assert (clone["name"], clone["owner_id"], clone["latest_version"]) == ("Mine", owner.email, None)
    assert clone["cloned_from"] == {"template": "cluster-triage", "version": 2}
    assert [each["dynamic_agent_id"] for each in (clone, *clone["steps"])] == ["sre", None, None, "writer"]
    assert plain["name"] == "Cluster triage"
    assert (await owner.request("POST", "/templates/nothing/clone")).status_code == 404
    assert (await owner.request("POST", "/templates/orchestrator/clone", {"agents": {"x": "y"}})).status_code == 400


async def test_a_clone_heeds_the_agent_that_is_chosen_later_and_investigates_the_three_worst_findings(owner):
    def survey(count):
        found = [
            {"objects": f"pod-{n}", "symptom": "Down", "first_seen": "03:00", "ongoing": True} for n in range(count)
        ]
        return says(json.dumps({"findings": found, "not_checked": []}))

    clone = await owner.post("/templates/cluster-triage/clone")
    await owner.post(f"/playbooks/{clone['id']}/publish")
    replies = [survey(4), *[says("No memory.")] * 3, says("Four pods are down."), survey(0), says("ALL CLEAR")]
    task = await owner.create(MANUAL, *replies, playbook=clone["id"])

    assert ((await task.run())["state"], len(task.calls)) == ("success", 5)
    assert "pod-3" not in "".join(call.message for call in task.calls[1:4])
    assert ((await task.run())["state"], len(task.calls)) == ("success", 7)
    assert "Four pods are down." in task.calls[-1].message


async def test_an_operation_that_is_not_needed_asks_for_no_approval(owner):
    clone = await owner.post("/templates/repository-operation/clone")
    await owner.post(f"/playbooks/{clone['id']}/publish")
    inputs = {"repository": "acme/shop", "operation": "Prune"}
    task = await owner.create(MANUAL, says('{"needed": false, "plan": "Done."}'), playbook=clone["id"], inputs=inputs)
    run = await task.run()
    assert (run["state"], run["approvals"], len(task.calls)) == ("success", [], 1)


async def test_a_cloned_template_runs_and_its_report_tells_the_whole_story(owner, service):
    agent = f"operator-of-{owner.subject}"
    plan = says('{"needed": true, "plan": "Delete old-1."}')
    service.agent.script(agent, plan, fails("Push rejected"), says("Deleted."), says("VERIFIED ✓"))
    clone = await owner.post("/templates/repository-operation/clone", {"dynamic_agent_id": agent})
    await owner.post(f"/playbooks/{clone['id']}/publish")
    task = await owner.create(MANUAL, playbook=clone["id"], inputs={"repository": "acme/shop", "operation": "Prune"})
    run_id = await task.start()
    await owner.decide(await owner.approval_of(run_id), "approve", comment="Looks safe")
    await owner.run_in(run_id, "failed")
    await owner.post(f"/runs/{run_id}/resume")
    await owner.decide(await owner.approval_of(run_id), "approve")
    await owner.run_in(run_id, "success")

    path = f"/runs/{run_id}/report"
    markdown, pdf = await owner.request("GET", path), await owner.request("GET", path, params={"format": "pdf"})
    printed = "".join(page.extract_text() for page in PdfReader(BytesIO(pdf.content)).pages)
    for fact in ("acme/shop", "Delete old-1.", "Push rejected", "Attempt 2", "Looks safe", owner.email, "VERIFIED"):
        assert fact in markdown.text
        assert fact in printed
    assert markdown.headers["content-type"] == "text/markdown; charset=utf-8"
    assert pdf.headers["content-disposition"] == f'attachment; filename="run-{run_id}.pdf"'
    assert (await service.user().request("GET", path)).status_code == 403
    assert (await owner.request("GET", path, params={"format": "html"})).status_code == 422
