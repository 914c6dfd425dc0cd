"""axe-core finds nothing serious on any page or main dialog, in either colour scheme, at either size."""

from itertools import product

import pytest
from playwright.async_api import expect

from tests.support.agent import DONE, breaks, content, fails, frame, streams, tool_end, tool_start
from tests.support.pages import PHONE, press, shows
from tests.support.paths import ROOT
from tests.support.usage import has_spent
from tests.support.users import GITHUB, MANUAL

AXE = ROOT / "node_modules" / "axe-core" / "axe.min.js"
SIZES = {"desktop": {"width": 1280, "height": 800}, "phone": PHONE}
ANSWER = "# Report\n\nSee [the log](https://example.com) and `main`.\n\n| Check | Result |\n|---|---|\n| Disk | Full |"


class Audit:
    def __init__(self, page):
        self.page, self.findings = page, []

    async def visit(self, address, text):
        await self.page.goto(address)
        await shows(self.page, text)
        await self.check(address)

    async def dialog(self, opener):
        await press(self.page, opener)
        await expect(self.page.get_by_role("dialog")).to_be_visible()
        await self.check(f"the dialog of {opener}")
        await self.page.keyboard.press("Escape")

    async def check(self, what):
        page = self.page
        if not await page.evaluate("'axe' in window"):
            await page.evaluate(AXE.read_text())  # the CSP would refuse a script element
        await page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
        for size, scheme in product(SIZES, ("light", "dark")):
            await page.set_viewport_size(SIZES[size])
            await page.emulate_media(color_scheme=scheme)
            where = f"{what} ({size}, {scheme})"
            violations = await page.evaluate("axe.run({resultTypes: ['violations']}).then((all) => all.violations)")
            self.findings += [
                f"{where}: {violation['id']} at {node['target']}: {node['failureSummary']}"
                for violation in violations
                if violation["impact"] in ("serious", "critical")
                for node in violation["nodes"]
            ]
            if await page.evaluate("document.documentElement.scrollWidth > innerWidth"):
                self.findings.append(f"{where}: the page scrolls sideways")


@pytest.fixture
def audit(stranger):
    return Audit(stranger)


async def test_the_sign_in_page_is_accessible(audit):
    await audit.visit("./", "Sign in")
    assert not audit.findings, "\n".join(audit.findings)


async def test_the_overview_and_the_tasks_are_accessible(page, audit, owner):
    await audit.check("the welcome")
    hook = await owner.create(GITHUB | {"filter": {"event": "issues"}}, fails("No."))
    await owner.finished(await hook.accept())
    await owner.post(f"{hook.path}/pause")
    playbook = await owner.publish("Deploy to {{ inputs.env }}.", inputs={"env": {"default": "test"}})
    await (await owner.create(name="Deploy", playbook=playbook)).run()
    await owner.create(name="Retired", enabled=False)
    await has_spent(hook, 1.5)

    await audit.visit("./", "Latest runs")
    await audit.visit("tasks", "Retired")
    await audit.dialog("Run Deploy")
    await audit.visit(f"tasks/{hook.id}", "History")
    await audit.dialog("Delete")
    await audit.visit(f"tasks/{hook.id}/deliveries", "Delivery log")
    await audit.dialog("Inspect")
    await audit.visit(f"tasks/{hook.id}/definition", "Triage this.")
    await page.goto(f"tasks/{hook.id}/test")
    await press(page, "Test")
    await shows(page, "No run.")
    await audit.check("a test's verdict")
    await audit.visit(f"tasks/{hook.id}/setup", "Connect GitHub")
    await audit.dialog("Replace secret")
    await press(page, "Replace secret")
    await press(page, "Replace")
    await shows(page, "Copy the secret now.")
    await audit.check("a new secret")
    await audit.visit("usage", "By agent")
    await audit.visit("nowhere", "Not found")
    assert not audit.findings, "\n".join(audit.findings)


async def test_the_runs_and_the_inbox_are_accessible(page, audit, owner):
    tools = (tool_start("search", "c1", {"query": "disk"}), tool_end("c1", result="Full"))
    answered = await (await owner.create(MANUAL, streams(*tools, content(ANSWER), DONE))).run()
    uncertain = await (await owner.create(MANUAL, breaks())).run()
    gated = await (await owner.create(playbook=await owner.publish({"prompt": "Deploy.", "approval": True}))).start()
    asking = frame("input_required", type="tool_approval", tool_name="deploy", tool_args={"to": "production"})
    for run_id in (gated, await (await owner.create(MANUAL, streams(asking))).start()):
        await owner.approval_of(run_id)

    await audit.visit("runs", "Needs review")
    await audit.visit("inbox", "Approve")
    await audit.visit(f"runs/{answered['run_id']}", "the log")
    await audit.visit(f"runs/{uncertain['run_id']}", "Resume")
    await audit.visit(f"runs/{gated}", "Approve")
    assert not audit.findings, "\n".join(audit.findings)


async def test_the_forms_are_accessible(page, audit, owner, refusals):
    refusals.update((400, 422))
    hook = await owner.create(GITHUB | {"filter": {"event": "issues", "actions": ["opened"]}})
    playbook = await owner.publish({"prompt": "Deploy.", "approval": True}, "Report.", inputs={"env": {}})

    await audit.visit("tasks/new", "Create task")
    await press(page, "Create task")
    await expect(page.locator("[aria-invalid]").first).to_be_visible()
    await audit.check("a refused task")
    await audit.visit(f"tasks/{hook.id}/edit", "Save changes")
    await audit.visit("playbooks", "New playbook")
    await audit.visit("playbooks/new", "Save draft")
    await audit.visit(f"playbooks/{playbook}", "Save draft")
    await audit.visit("templates", "Use")
    assert not audit.findings, "\n".join(audit.findings)
