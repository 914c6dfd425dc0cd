"""What the forms offer, and that a save changes nothing unasked."""

import json

import pytest
from playwright.async_api import expect

from tests.support.agent import says
from tests.support.forms import BASICS, has_error, holds, save_task
from tests.support.pages import field, fill, press, shows, titled, unfold
from tests.support.users import GITHUB, TaskHandle

RULES = {"condition": "draft == `false`", "rate_limit": {"limit": 3, "seconds": 10}}
OPENED = {"source": "payload", "field": "action", "values": ["opened"]}


async def test_changing_a_webhooks_trigger_says_what_is_lost_and_asks_first(page, owner):
    task = await owner.create(GITHUB | RULES | {"filter": {"conditions": [OPENED]}})
    await page.goto(f"tasks/{task.id}/edit")
    await press(page, "Manual", "radio")
    await press(page, "Save changes")
    lost = page.get_by_role("dialog").get_by_role("listitem")
    await expect(lost).to_contain_text(["URL", "signing secret", "filter", "condition", "rate limit"])
    await press(page, "Go back")
    assert (await task.stored())["revision"] == 1

    await press(page, "Event", "radio")
    await fill(page, {"Event type": "com.example.opened"})
    await press(page, "Save changes")
    await expect(lost).to_have_count(3)
    await press(page, "Change it")
    await titled(page, "Triage")
    assert (await task.read())["trigger"].items() >= (RULES | {"type": "event"}).items()


async def test_browsing_the_lists_keeps_the_pins(page, owner):
    pin = {"id": await owner.publish("One.", name="Pinned"), "version": 1}
    other = await owner.publish("Two.", name="Other")
    task = await owner.create(playbook=pin, fallback=pin)
    await page.goto(f"tasks/{task.id}/edit")
    await unfold(page, "Inputs and fallback")
    for label in ("Playbook", "If a run fails for good, run"):
        for choice in (other, "", pin["id"]):
            await field(page, label).select_option(choice)
    await save_task(page)
    saved = await task.read()
    assert saved["playbook"] == saved["fallback"] == pin

    await press(page, "Edit", "link")
    await field(page, "Playbook").select_option("Other")
    await save_task(page)
    assert (await task.read())["playbook"] == {"id": other, "version": None}


async def test_a_schedule_becomes_half_an_hour_and_still_skips_missed_times(page, owner):
    task = await owner.create({"type": "cron", "schedule": "0 9 * * *", "missed": "skip"})
    await page.goto(f"tasks/{task.id}/edit")
    await press(page, "Interval", "radio")
    await holds(page, "After downtime", "skip")
    await fill(page, {"Hours": "0", "Minutes": "30"})
    await save_task(page)
    trigger = (await task.read())["trigger"]
    assert (trigger["hours"], trigger["minutes"], trigger["missed"]) == (None, 30, "skip")


async def test_an_interval_is_edited_in_its_largest_units_and_its_error_marks_the_unit_in_use(page, owner, refusals):
    refusals.add(400)
    task = await owner.create({"type": "interval", "seconds": 1800})
    await page.goto(f"tasks/{task.id}/edit")
    await holds(page, "Minutes", "30")
    await field(page, "After downtime").select_option("skip")
    await save_task(page)
    assert (await task.read())["trigger"]["seconds"] == 1800

    await press(page, "Edit", "link")
    await fill(page, {"Minutes": "45"})
    await save_task(page)
    assert (await task.read())["trigger"].items() >= {"minutes": 45, "seconds": None}.items()

    await press(page, "Edit", "link")
    await fill(page, {"Minutes": "", "Seconds": "1"})
    await press(page, "Save changes")
    await has_error(field(page, "Seconds"), "The schedule cannot be used")


async def test_several_errors_are_listed_by_their_labels(page, owner, refusals):
    refusals.add(422)
    await page.goto(f"tasks/{(await owner.create()).id}/edit")
    for section in ("Timeouts", "Budget"):
        await unfold(page, section)
    await fill(page, {"Timeout (seconds)": "5m", "Most runs a day": "-1"})
    await press(page, "Save changes")
    await expect(page.get_by_role("alert")).to_have_text("Check Timeout (seconds) and Most runs a day.")


async def test_notify_and_the_limits_are_set_and_cleared(page, owner):
    limits = RULES | {"debounce": {"seconds": 5, "key": "number"}}
    task = await owner.create(GITHUB | limits, concurrency={"key": "number", "limit": 2})
    await page.goto(f"tasks/{task.id}/edit")
    await unfold(page, "Budget")
    await field(page, "ops (slack)").check()
    await field(page, "A pause").uncheck()
    await field(page, "A success").check()
    await fill(page, {"Notify of a success only if": "result"})
    await save_task(page)
    events = ["failure", "review", "approval", "success"]
    assert (await task.read())["notify"] == {"to": ["ops"], "events": events, "when": "result"}

    await press(page, "Edit", "link")
    for section in ("Budget", "Condition", "Timeouts"):
        await unfold(page, section)
    await field(page, "ops (slack)").uncheck()
    await fill(page, {"Rate limit (runs)": "", "Debounce (seconds)": " ", "Concurrency key": ""})
    await save_task(page)
    saved = await task.read()
    assert [saved["notify"], saved["concurrency"], *map(saved["trigger"].get, ("rate_limit", "debounce"))] == [None] * 4


@pytest.mark.parametrize("width", [1280, 360])
async def test_an_error_is_beside_its_field_and_in_view(page, owner, refusals, width):
    refusals.update((400, 422))
    task = await owner.create()
    await page.set_viewport_size({"width": width, "height": 640})
    await page.goto(f"tasks/{task.id}/edit")
    await fill(page, {"Agent": " "})
    await press(page, "Save changes")
    await has_error(field(page, "Agent"), "agent")

    await unfold(page, "Timeouts")
    await fill(page, {"Agent": "reporter", "Timeout (seconds)": "soon"})
    await unfold(page, "Timeouts")
    await press(page, "Save changes")
    await has_error(field(page, "Timeout (seconds)"), "number")
    await expect(page.locator("[aria-invalid]")).to_have_count(1)
    assert (await task.stored())["revision"] == 1


async def test_pull_requests_only_takes_no_headers_name(page, owner):
    await page.goto("tasks/new?trigger=webhook")
    await fill(page, BASICS | {"Other events": "gollum"})
    await field(page, "Pull requests").check()
    for provider in ("GitLab", "GitHub"):
        await field(page, "Provider").select_option(provider)
    await press(page, "Create task")
    secret = await field(page, "Secret").input_value()
    task = TaskHandle(owner, (await owner.get("/tasks"))[0])
    replies = [await task.deliver(event=event, secret=secret) for event in ("pull_request", "gollum", "issues")]
    assert [bool(reply.json().get("run_id")) for reply in replies] == [True, True, False]

    await page.goto(f"tasks/{task.id}/edit")
    await field(page, "Pull requests").uncheck()
    await fill(page, {"Other events": ""})
    await save_task(page, "Nightly report")
    assert (await task.read())["trigger"]["filter"] is None


async def test_a_playbooks_inputs_are_fields(page, owner, refusals):
    refusals.add(400)
    declared = {"env": {"required": True}, "replicas": {"default": 2}, "note": {"default": "none"}}
    playbook = await owner.publish("Deploy to {{ inputs.env }}.", inputs=declared)
    await page.goto(f"tasks/new?trigger=interval&playbook={playbook}")
    await fill(page, {"Name": "Deploy", "Agent": "deployer", "replicas": "three"})
    await press(page, "Create task")
    await has_error(field(page, "replicas"), "not valid JSON")
    await fill(page, {"replicas": "3"})
    await press(page, "Create task")
    await has_error(field(page, "env"), "needs")
    await fill(page, {"env": "007"})
    await page.reload()
    await holds(page, "env", "007")
    await press(page, "Create task")
    await titled(page, "Deploy")
    assert (await owner.get("/tasks"))[0]["inputs"] == {"env": "007", "replicas": 3}


async def test_a_playbooks_fallback_is_chosen_from_a_list_and_its_inputs_keep_their_types(page, owner):
    rescue = await owner.publish("Tell someone.", name="Rescue")
    playbook = await owner.publish("Deploy.", inputs={"replicas": {"default": 2}, "id": {"default": 2**53 + 1}})
    await page.goto(f"playbooks/{playbook}")
    await unfold(page, "Inputs and fallback")
    await field(page, "If a run fails for good, run").select_option("Rescue")
    await field(page, "Default (optional)").first.fill("3")
    await press(page, "Save draft")
    await shows(page, "The draft is saved.")
    draft = await owner.get(f"/playbooks/{playbook}")
    assert draft["fallback"]["id"] == rescue
    assert [each["default"] for each in draft["inputs"].values()] == [3, 2**53 + 1]


async def test_a_prompt_box_grows(page):
    await page.goto("tasks/new")
    await fill(page, {"Prompt": "A line.\n" * 15})
    assert await field(page, "Prompt").evaluate("box => box.scrollHeight <= box.clientHeight")


async def test_a_copied_template_runs_with_the_agent_that_its_task_is_given(page, owner):
    await press(page, "Templates", "link")
    await press(page, "Use Cluster triage")
    await press(page, "Create playbook")
    await press(page, "Save and publish")
    await press(page, "Use in a task", "link")
    await titled(page, "New task")
    await fill(page, {"Name": "Ours", "Agent": "chosen-later"})
    await press(page, "Create task")
    await titled(page, "Ours")
    task = TaskHandle(owner, (await owner.get("/tasks"))[0])
    finding = {"objects": "pod-1", "symptom": "Down", "first_seen": "03:00", "ongoing": True}
    survey = says(json.dumps({"findings": [finding], "not_checked": []}))
    owner.deployment.agent.script("chosen-later", survey, says("No memory."), says("One pod is down."))
    assert (await task.run())["state"] == "success"
    assert len(task.calls) == 3
