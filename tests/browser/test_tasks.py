import re

from playwright.async_api import expect

from tests.support.forms import BASICS
from tests.support.pages import field, fill, press, shows, titled, unfold
from tests.support.users import GITHUB, TaskHandle, task_body


async def append(page, label, text):
    await fill(page, {label: await field(page, label).input_value() + text})


async def test_a_schedule_is_previewed_saved_switched_off_and_deleted(page, owner):
    await press(page, "Run on a schedule", "link")
    await fill(page, BASICS | {"Cron expression": "30 2 * * sun"})
    await shows(page, re.compile("02:30.*Sunday.*Europe/London"))
    await press(page, "Create task")
    await titled(page, "Nightly report")
    [task] = await owner.get("/tasks")
    assert (task["trigger"]["schedule"], task["trigger"]["timezone"]) == ("30 2 * * sun", "Europe/London")
    await expect(page.get_by_role("link", name="Schedule")).to_have_attribute(
        "href", f"https://temporal.example.com/namespaces/{owner.deployment.temporal.namespace}/schedules/{task['id']}"
    )

    await press(page, "Enable Nightly report", "switch")
    await shows(page, "Disabled")
    await press(page, "Delete")
    await press(page, "Delete task")
    await shows(page, "No tasks yet")
    assert await owner.get("/tasks") == []


async def test_the_apis_sentence_is_shown_beside_its_field(page, refusals):
    refusals.update((400, 422))

    async def refused(label, sentence):
        await press(page, "Create task")
        await expect(field(page, label)).to_be_focused()
        await expect(field(page, label)).to_have_accessible_description(re.compile(sentence))

    await page.goto("tasks/new")
    await refused("Name", "Must not be blank")
    await fill(page, BASICS | {"Cron expression": "61 * * * *"})
    await refused("Cron expression", "The schedule cannot be used")
    await press(page, "Webhook", "radio")
    await press(page, "Add filter")
    await fill(page, {"Field": "action"})
    await refused("Is one of", "Must not be empty")
    await press(page, "Remove filter")
    await unfold(page, "Condition")
    await fill(page, {"Input mappings": "{"})
    await refused("Input mappings", "not valid JSON")
    await fill(page, {"Input mappings": "", "Condition": "a ==="})
    await unfold(page, "Condition")  # closed, so that the refusal has to open it
    await refused("Condition", "JMESPath")


async def test_editing_changes_only_what_was_touched(page, owner):
    trigger = GITHUB | {
        "filter": {"conditions": [{"field": "action", "values": ["opened, at last"]}]},
        "payload_schema": {"properties": {"id": {"maximum": 2**63 - 1}}},
        "debounce": {"seconds": 5, "key": "number"},
        "rate_limit": {"limit": 3},
    }
    task = await owner.create(
        trigger,
        prompt="Two\r\nlines ",
        metadata={"team": "sre"},
        inputs={"id": 2**53 + 1},
        llm_provider="old",
        budget={"max_runs_per_day": 9},
        concurrency={"key": "number", "limit": 2},
    )
    await page.goto(f"tasks/{task.id}/edit")
    await unfold(page, "Condition")
    await unfold(page, "Timeouts")
    await fill(page, {"Name": "Renamed", "Debounce (seconds)": "7", "Concurrency key": "", "Keys at once": ""})
    before = await task.stored()
    await press(page, "Save changes")
    await titled(page, "Renamed")

    before["trigger"]["debounce"]["seconds"] = 7
    expected, after = before | {"name": "Renamed", "concurrency": None}, await task.stored()
    differing = {name for name in expected | after if expected.get(name) != after.get(name)}
    assert differing <= {"revision", "last_revision", "synced", "last_ack"}


async def test_a_webhook_is_set_up_tested_and_replayed(page, owner):
    await press(page, "React to a webhook", "link")
    await fill(page, BASICS)
    await press(page, "Add filter")
    await fill(page, {"Field": "action", "Is one of": "opened, reopened"})
    await press(page, "Create task")
    await press(page, "Copy Secret")
    await shows(page, "Copied")
    task = TaskHandle(owner, (await owner.get("/tasks"))[0])
    task.secret = await page.evaluate("navigator.clipboard.readText()")
    assert (await field(page, "Webhook URL").input_value()).endswith(f"/api/v1/hooks/{task.id}")
    await press(page, "Done")
    await expect(field(page, "Secret")).to_have_count(0)

    await press(page, "Test", "link")
    await press(page, "Test")
    await shows(page, "This would start a run.")
    assert await task.runs() == []

    await task.deliver({"action": "closed"})
    await press(page, "Deliveries", "link")
    await shows(page, "Payload field action is 'closed'")
    await task.edit(trigger=GITHUB | {"filter": None})
    await shows(page, "any delivery can start a run")  # until then, Replay would be refused as stale
    await press(page, "Inspect")
    await press(page, "Replay")
    await shows(page, re.compile("^Success$"))
    assert "closed" in (await task.called())[-1].message


async def test_a_sample_that_would_start_a_failing_run_says_so(page, owner):
    playbook = await owner.publish("Triage {{ inputs.title }}.", inputs={"title": {"required": True}})
    task = await owner.create(GITHUB | {"input_mappings": {"title": "issue.title"}}, playbook=playbook)
    await page.goto(f"tasks/{task.id}")
    await press(page, "Test", "link")
    await press(page, "Test")
    await shows(page, "This would start a run. The run would fail")


async def test_a_secret_that_the_sender_issues_is_asked_for(page, owner):
    await page.goto("tasks/new?trigger=webhook")
    await fill(page, BASICS)
    await field(page, "Provider").select_option("Slack")
    await press(page, "Create task")
    await fill(page, {"Signing secret from Slack": "issued-by-slack"})
    task = TaskHandle(owner, (await owner.get("/tasks"))[0])
    before = (await task.stored())["trigger"]["secret_envelope"]
    await press(page, "Save secret")
    await expect(page.get_by_role("dialog")).to_have_count(0)
    assert (await task.stored())["trigger"]["secret_envelope"] != before


async def test_many_tasks_are_grouped_paged_and_searched(page, owner):
    await owner.deployment.database.autonomous_tasks.insert_many(
        task_body(name=f"Job {number}", dynamic_agent_id=agent, _id=f"job-{number:02}", owner_id=owner.email)
        for number, agent in enumerate(["reviewer", "triager"] * 26)
    )
    await press(page, "Tasks", "link")
    await expect(page.locator("tr.group")).to_have_text(["Agent reviewer", "Agent triager"])
    await press(page, "Next")
    await expect(page.locator(".name a")).to_have_text(["Job 49", "Job 51"])
    await page.get_by_role("searchbox").fill("job 17")
    await expect(page.locator(".name a")).to_have_text(["Job 17"])


async def test_a_task_is_made_and_run_by_keyboard_alone(page):
    async def tab_to(target):
        await expect(target).to_be_visible()
        for _ in range(40):
            await page.keyboard.press("Tab")
            if await target.evaluate("node => node === document.activeElement"):
                return
        raise AssertionError(f"Tab never reaches {target}")

    await tab_to(page.get_by_role("link", name="Run on a schedule"))
    await page.keyboard.press("Enter")
    for label, value in BASICS.items():
        await tab_to(field(page, label))
        await page.keyboard.type(value)
    await tab_to(page.get_by_role("radio", name="Schedule"))
    await page.keyboard.press("ArrowLeft")
    await tab_to(page.get_by_role("button", name="Create task"))
    await page.keyboard.press("Enter")

    await tab_to(switch := page.get_by_role("switch"))
    await page.keyboard.press("Space")
    await expect(switch).not_to_be_checked()
    await expect(switch).to_be_focused()  # although it has been drawn again
    await tab_to(page.get_by_role("button", name="Run now"))
    await page.keyboard.press("Enter")
    await shows(page, re.compile("^Success$"))


async def test_adding_to_a_field_keeps_its_commas_quotes_and_line_breaks(page, owner):
    values = ["bug, urgent", '"quoted"', "two\nlines", "back\\slash"]
    trigger = GITHUB | {"filter": {"conditions": [{"field": "label", "values": values}]}}
    task = await owner.create(trigger, description="One.\nTwo.")
    await page.goto(f"tasks/{task.id}/edit")
    await append(page, "Is one of", ', 5" disk, "a, b"')
    await append(page, "Description (optional)", " Three.")
    await press(page, "Save changes")
    await titled(page, "Triage")
    saved = await task.read()
    assert saved["trigger"]["filter"]["conditions"][0]["values"] == [*values, '5" disk', "a, b"]
    assert saved["description"] == "One.\nTwo. Three."


async def test_adding_to_a_gates_question_keeps_its_line_breaks(page, owner):
    playbook = await owner.publish({"prompt": "Publish.", "approval": {"message": "Publish these?\n\nSay yes"}})
    await page.goto(f"playbooks/{playbook}")
    await append(page, "Question for the approver", "!")
    await press(page, "Save draft")
    await shows(page, "The draft is saved.")
    [step] = (await owner.get(f"/playbooks/{playbook}"))["steps"]
    assert step["approval"]["message"] == "Publish these?\n\nSay yes!"
