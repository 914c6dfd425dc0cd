"""Two members, an on-call approver, CI and an outsider, at npm's `oidc-provider`, in the browser and the CLI."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from app.kit.ports import free_port
from tests.support.deployment import deploy
from tests.support.pages import button, field, fill, press, shows, titled, unfold
from tests.support.real_issuer import CI_EMAIL, real_issuer
from tests.support.terminal import Terminal

AUTHOR, COLLEAGUE, ON_CALL, OUTSIDER = (
    f"{name}@example.com" for name in ("author", "colleague", "on-call", "outsider")
)
GROUPS = {AUTHOR: ["sre"], COLLEAGUE: ["sre"], ON_CALL: ["on-call"], OUTSIDER: ["sales"]}

FILES = """
playbooks:
  - key: restart
    team: sre
    name: Restart
    steps: [{name: restart, prompt: Restart checkout., approval: {message: Restart it now?}}]
tasks:
  - key: restart-checkout
    team: sre
    name: Restart checkout
    agent: operator
    playbook: restart
    approvers: ["group:on-call"]
    prevent_self_approval: true
    trigger: {type: manual}
"""
REPORT = "  - {key: report, team: sre, name: Report, agent: reporter, prompt: Summarise., trigger: {type: manual}}\n"


@pytest.fixture(scope="module")
def port():
    return free_port()


@pytest.fixture(scope="module")
async def issuer(port, tmp_path_factory):
    async with real_issuer(tmp_path_factory.mktemp("issuer"), GROUPS, [f"http://127.0.0.1:{port}"]) as running:
        yield running


@pytest.fixture(scope="module")
async def service(servers, issuer, port, tmp_path_factory):
    settings = issuer.settings(ci_groups=["sre"]) | {"PUBLIC_PORT": str(port)}
    async with deploy(servers, tmp_path_factory.mktemp("story"), **settings) as deployment:
        yield deployment


@pytest.fixture
async def terminals(service, issuer, port, tmp_path):
    """By email. Each has its own home, and the same checkout of the files."""

    async def terminal(email):
        environment = issuer.ci_environment if email == CI_EMAIL else {}
        (folder := tmp_path / email).mkdir()
        (folder / "tasks.yaml").symlink_to(tmp_path / "tasks.yaml")
        cli = Terminal(folder, AUTONOMOUS_URL=f"http://127.0.0.1:{port}", **environment)
        if not environment:
            await issuer.login(cli, email)
        return email, cli

    return dict(await asyncio.gather(*map(terminal, [*GROUPS, CI_EMAIL])))


async def visit_as(page, email, path):
    await page.goto("about:blank")
    await page.context.clear_cookies()
    await page.goto(path)
    await press(page, "Sign in")
    await fill(page, {"Email": email})
    await press(page, "Continue")


async def test_a_team_shares_its_tasks_and_an_outsider_learns_nothing(service, terminals, stranger, refusals, tmp_path):
    author, colleague, on_call, outsider, ci = terminals.values()
    page, file = stranger, tmp_path / "tasks.yaml"
    refusals.add(404)

    # One member applies the files. The other, and CI, find the same tasks.
    file.write_text(FILES + REPORT)
    playbook_id, task_id, report_id = (
        change["id"] for change in (await author("apply", "-f", "tasks.yaml", "--json")).json["changes"]
    )
    checks = await asyncio.gather(*(cli("apply", "-f", "tasks.yaml", "--check") for cli in (colleague, ci)))
    assert {each.out for each in checks} == {"No changes: 3 up to date.\n"}

    # The colleague runs it in the console, and may not approve their own request.
    await visit_as(page, COLLEAGUE, "tasks")
    await shows(page, "Manual · sre")
    await press(page, "Run Restart checkout")
    await shows(page, "Someone else must approve this.")
    await expect(button(page, "Approve")).to_have_count(0)
    [approval] = (await on_call("approvals", "list", "--json")).json
    run_id = approval["run_id"]
    assert "someone else must approve" in (await colleague("approvals", "approve", approval["id"], exits=4)).err

    # The outsider is told of the team's things what they are told of things that do not exist.
    async def is_unknown(*command, real, fake):
        told, control = await asyncio.gather(*(outsider(*command, name, exits=3) for name in (real, fake)))
        assert (told.out, told.err.replace(real, fake)) == (control.out, control.err)

    for noun in ("tasks", "playbooks", "runs", "approvals"):
        assert (await outsider(noun, "list", "--json")).json == []
    assert (await outsider("audit", "--json")).json == []
    assert (await outsider("export", "--json")).json == {}
    await is_unknown("tasks", "show", real=task_id, fake="nothing")
    await is_unknown("tasks", "run", real="restart-checkout", fake="nothing")
    await is_unknown("playbooks", "show", real=playbook_id, fake="nothing")
    await is_unknown("approvals", "approve", real=approval["id"], fake="nothing.1")
    for verb in ("follow", "report"):
        await is_unknown("runs", verb, real=run_id, fake="00000000-0000-4000-8000-000000000000")
    refused = await outsider("apply", "-f", "tasks.yaml", exits=2)
    assert ("not in the group 'sre'" in refused.err, task_id in refused.err) == (True, False)
    await visit_as(page, OUTSIDER, "tasks")
    await shows(page, "No tasks yet")
    for path in (f"tasks/{task_id}", f"runs/{run_id}", f"approvals/{approval['id']}", f"playbooks/{playbook_id}"):
        await page.goto(path)
        await shows(page, "Not found")
        await expect(page.locator("body")).not_to_contain_text(re.compile("Restart|sre|author"))

    # On-call follows the link to that one request, and can see nothing else.
    await visit_as(page, ON_CALL, f"approvals/{approval['id']}")
    await shows(page, "Restart it now?")
    await shows(page, COLLEAGUE)
    await on_call("runs", "show", run_id, exits=3)
    await press(page, "Approve")
    await shows(page, f"Approved by {ON_CALL}")
    await colleague("runs", "follow", run_id)
    assert [call.subject for call in service.agent.calls_to("operator")] == [AUTHOR]

    # The colleague's edit makes the task run as them, and the author can see what it said before.
    await visit_as(page, COLLEAGUE, f"tasks/{report_id}/edit")
    await unfold(page, "Team and approvers")
    await expect(field(page, "Team")).to_have_value("sre")
    await shows(page, f"This task runs as {AUTHOR}")
    await fill(page, {"Prompt": "Summarise briefly.", "Approvers": "group:on-call"})
    await press(page, "Save changes")
    await titled(page, "Report")
    await shows(page, "group:on-call")
    await author("tasks", "run", "report", "--wait")
    assert [(call.message, call.subject) for call in service.agent.calls_to("reporter")] == [
        ("Summarise briefly.", COLLEAGUE)
    ]
    assert "Summarise." in (await author("tasks", "diff", "report")).out

    # The colleague's new version of the playbook waits, until they take the task over.
    await page.goto(f"playbooks/{playbook_id}")
    await fill(page, {"Prompt": "Drain checkout, then restart it."})
    await press(page, "Save and publish")
    await shows(page, "1 task will not run it yet")
    await press(page, "Publish")
    await shows(page, "Version 2 is published.")
    await page.goto(f"tasks/{task_id}")
    await shows(page, "The task keeps its version")
    await press(page, "Take over")
    await page.get_by_role("dialog").get_by_role("button", name="Take over").click()
    await expect(button(page, "Take over")).to_have_count(0)

    await page.goto(f"playbooks/{playbook_id}")
    await press(page, "Take over")
    await shows(page, "It belongs to ")
    await page.get_by_role("dialog").get_by_role("button", name="Take over").click()
    await expect(button(page, "Take over")).to_have_count(0)
    assert COLLEAGUE in (await author("playbooks", "list")).out

    # CI sees the drift, and puts the files back in force, deleting what they no longer hold.
    file.write_text(FILES)
    await ci("apply", "-f", "tasks.yaml", "--prune", "--check", exits=1)
    assert f"report ({report_id}) will be deleted" in (await ci("apply", "-f", "tasks.yaml", "--prune", exits=2)).err
    assert "1 deleted" in (await ci("apply", "-f", "tasks.yaml", "--prune", "--yes")).out
    [task] = (await author("tasks", "list", "--json")).json
    assert (task["id"], task["key"], task["owner_id"]) == (task_id, "restart-checkout", CI_EMAIL)
    done = {(entry["actor"], entry["action"]) for entry in (await author("audit", "--json")).json}
    assert done >= {(ON_CALL, "decide_approval"), (COLLEAGUE, "take_over_task"), (CI_EMAIL, "delete_task")}

    # The author takes the task back, and out of the team.
    assert f"in place of {CI_EMAIL}" in (await author("tasks", "take-over", "restart-checkout", "--yes")).err
    await author("playbooks", "take-over", playbook_id)
    await author("tasks", "set-team", "restart-checkout", "--none")
    assert (await colleague("runs", "list", "--json")).json == []
