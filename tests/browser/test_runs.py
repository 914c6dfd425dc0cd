import json
import re

import pytest
from playwright.async_api import expect

from app.kit.clock import now
from tests.support import hostile
from tests.support.agent import DONE, breaks, content, frame, held, refuses, says, streams, tool_end, tool_start
from tests.support.pages import field, fill, press, shows, titled, unfold
from tests.support.users import GITHUB, MANUAL


async def test_output_appears_while_the_agent_works(page, owner, gate):
    rest = streams(tool_start("search", "c1", {"for": "errors"}), tool_end("c1", result="none"), content("Done."), DONE)
    task = await owner.create(MANUAL, held(gate, rest, first="**Looking.**"))
    await page.goto(f"tasks/{task.id}")
    await press(page, "Run now")
    await expect(page.locator(".output strong")).to_have_text("Looking.")
    await shows(page, "Running")
    gate.set()
    await expect(page.locator(".output > *")).to_have_text([re.compile(each) for each in ("Looking", "search", "Done")])

    async with page.expect_download() as download:
        await press(page, "Markdown")
    assert "Done." in (await (await download.value).path()).read_text()
    await press(page, "Follow up")
    await fill(page, {"Message": "And yesterday?"})
    await press(page, "Send")
    await shows(page, "Follows")
    assert "And yesterday?" in (await task.called(2))[1].message

    await press(page, "Overview", "link")
    await expect(page.get_by_role("img", name="Outcomes")).to_have_accessible_name("Outcomes: 2 runs, 0 failed")


async def test_an_agents_warning_is_shown_among_its_output(page, owner):
    task = await owner.create(MANUAL, streams(frame("warning", message="Jira is down."), content("Done."), DONE))
    await page.goto(f"runs/{await task.start()}")
    await expect(page.locator(".output > *")).to_have_text(["Jira is down.", "Done."])


async def test_a_running_run_can_be_cancelled(page, owner, gate):
    task = await owner.create(MANUAL, held(gate))
    await page.goto(f"runs/{await task.start()}")
    await shows(page, "Working.")
    await expect(page.locator("header.page .badge")).to_have_text("Running")  # a page that says Queued is refused
    await press(page, "Cancel run")
    await expect(page.locator("header.page .badge")).to_have_text("Cancelled")


async def test_an_attempt_that_is_taken_back_leaves_the_page(page, owner, gate):
    task = await owner.create(MANUAL, breaks(), held(gate, refuses(503), first=None), refuses(503))
    run_id = (await task.run())["run_id"]
    await owner.post(f"/runs/{run_id}/resume")
    await page.goto(f"runs/{run_id}")
    badges = page.locator(".attempt > summary .badge")
    await expect(badges).to_have_text(["Needs review", "Running"])
    gate.set()
    await expect(badges).to_have_text(["Needs review"])
    await owner.post(f"/runs/{run_id}/cancel")


async def test_a_run_of_caipes_shows_its_output_although_it_has_no_attempts(page, owner):
    task = await owner.create()
    run = {"run_id": task.id, "task_id": task.id, "task_name": "Triage", "owner_id": owner.email, "status": "failed"}
    await owner.deployment.database.autonomous_runs.insert_one(
        run | {"_id": task.id, "started_at": now(), "finished_at": now(), "response_full": "Half an answer."}
    )
    async with page.expect_request_finished(lambda request: "/events" in request.url):
        await page.goto(f"runs/{task.id}")
    await expect(page.locator(".output")).to_have_text("Half an answer.")


async def test_a_run_in_review_is_resumed_from_the_inbox_and_shows_both_attempts(page, owner):
    task = await owner.create(MANUAL, breaks(), says("Recovered."))
    run = await task.run()
    await page.goto("inbox")
    await press(page, "Resume")
    await shows(page, "Nothing needs you")
    await page.goto(f"runs/{run['run_id']}")
    await shows(page, "Recovered.")
    await expect(page.locator(".attempt > summary .badge")).to_have_text(["Needs review", "Success"])
    await expect(page.locator(".attempt .output")).to_have_text(["Working.", "Recovered."])


async def test_a_playbook_is_written_published_run_and_approved(page, owner, refusals):
    refusals.add(422)
    await page.goto("playbooks/new")
    await fill(page, {"Name": "Release", "Default agent": "releaser", "Step name": "Publish", "Prompt": "Publish it."})
    await field(page, "Ask for approval first").check()
    await fill(page, {"Question for the approver": "Ship it?"})
    await press(page, "Add step")
    await field(page, "Step name").last.fill("Draft")
    await press(page, "Save and publish")
    await expect(field(page, "Prompt").last).to_be_focused()
    await field(page, "Prompt").last.fill("Draft notes.")
    await page.get_by_role("button", name="Move step up").last.click()
    await press(page, "Save and publish")
    await press(page, "Use in a task", "link")
    await titled(page, "New task")
    await fill(page, {"Name": "Weekly release"})
    await press(page, "Create task")
    await press(page, "Run now")
    await shows(page, "Ship it?")
    await expect(page.locator(".timeline .title h3")).to_have_text(["Draft", "Publish"])

    await page.get_by_role("link", name="Inbox").click()
    await titled(page, "Inbox")
    await fill(page, {"Comment (optional)": "Go ahead"})
    await page.keyboard.press("Enter")  # which must decide nothing
    await press(page, "Approve")
    await shows(page, "Nothing needs you")
    await page.go_back()
    await expect(page.locator("header.page .badge")).to_have_text("Success")
    await shows(page, f"Approved by {owner.email}: Go ahead")


async def test_an_agents_form_is_filled_in(page, owner, refusals):
    refusals.add(422)
    region = {"field_name": "aws.region", "field_label": "Region", "field_values": ["eu", "us"], "required": True}
    question = frame("input_required", interrupt_id="i", type="form_input", prompt="Where?", fields=[region])
    task = await owner.create(MANUAL, streams(question), says("Deployed."))
    await page.goto(f"runs/{await task.start()}")
    await press(page, "Approve")
    await expect(field(page, "Region")).to_have_accessible_description(re.compile("Is required"))
    await field(page, "Region").select_option("eu")
    await press(page, "Approve")
    await shows(page, "Deployed.")
    assert json.loads(owner.deployment.agent.resumes[-1].body["resume_data"])["values"] == {"aws.region": "eu"}


async def test_a_template_becomes_a_playbook(page, owner):
    await press(page, "Templates", "link")
    await press(page, "Use Cluster triage")
    await fill(page, {"Name": "Our triage"})
    await press(page, "Create playbook")
    await titled(page, "Our triage")
    [before] = await owner.get("/playbooks")
    await press(page, "Save and publish")
    await shows(page, "Version 1 is published.")
    [after] = await owner.get("/playbooks")
    assert (after["steps"], after["inputs"]) == (before["steps"], before["inputs"])


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
async def test_hostile_text_stays_text_and_every_page_fits_the_screen(page, owner, width, scheme):
    await page.set_viewport_size({"width": width, "height": 800})
    await page.emulate_media(color_scheme=scheme)
    name = hostile.NAME + "W" * 200
    reply = streams(tool_start(name, "c", {"x": name}), tool_end("c", result=name), content(hostile.MARKDOWN), DONE)
    task = await owner.create(GITHUB, reply, name=name, description=name, prompt=name)
    run_id = await task.accept({"title": name}, event=hostile.NAME)
    await owner.finished(run_id)
    playbook = await owner.publish({"name": hostile.NAME, "prompt": name, "approval": {"message": name}}, name=name)
    await owner.approval_of(await (await owner.create(playbook=playbook, name=name)).start())

    tabs = [f"tasks/{task.id}/{tab}" for tab in ("runs", "deliveries", "test", "setup", "definition", "edit")]
    for path in ("./", "tasks", *tabs, "runs", "inbox", "playbooks", f"playbooks/{playbook}", f"runs/{run_id}"):
        await page.goto(path)
        await shows(page, hostile.NAME)
        assert await page.evaluate("document.documentElement.scrollWidth") <= width, path

    findings = page.get_by_role("heading", name="Findings")
    await expect(findings).to_have_count(1)  # the answer is rendered late, and moves the attempt down
    await unfold(page, "Attempt 1")
    await expect(findings).to_have_count(2)
    await shows(page, "<script>alert(1)</script>")
    await expect(page.locator("main :is(img, script, style, form, input)")).to_have_count(0)
    links = await page.locator(".prose a").evaluate_all("links => links.map((link) => link.origin)")
    assert set(links) == {"https://example.com"}


async def test_what_is_missing_or_anothers_is_explained(page, service, refusals):
    refusals.update((403, 404))
    anothers = await service.user().create()
    await page.goto(f"tasks/{anothers.id}")
    await shows(page, "This belongs to another owner.")
    await page.goto("runs/gone")
    await shows(page, "There is no such run.")
    await page.goto("nowhere")
    await shows(page, "There is no such page.")


async def test_a_review_is_dismissed_from_the_inbox(page, owner):
    run = await (await owner.create(MANUAL, breaks())).run()
    await page.goto("inbox")
    await press(page, "Dismiss")
    await shows(page, "Nothing needs you")
    assert (await owner.get(f"/runs/{run['run_id']}"))["state"] == "cancelled"
