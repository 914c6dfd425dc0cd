"""The overview, the list and a task's page show each task's current condition."""

import re

from playwright.async_api import expect

from tests.support.agent import breaks, fails, says
from tests.support.forms import edit_draft
from tests.support.pages import PHONE, click, field, fill, press, shows, titled
from tests.support.users import GITHUB, MANUAL, task_body
from tests.support.waiting import eventually


def names(page):
    return page.locator(".task .name")


def badges(page):
    return page.locator("header.page .badge")


async def troubled_tasks(owner):
    await (await owner.create(name="Healthy")).run()
    await (await owner.create(MANUAL, fails("No."), name="Broken")).run()
    await (await owner.create(MANUAL, fails("No."), name="Stopped", budget={"max_consecutive_failures": 1})).run()
    await owner.post(f"{(await owner.create(name='Resting')).path}/pause")
    await eventually(
        lambda: owner.deployment.database.autonomous_tasks.find_one(
            {"owner_id": owner.email, "paused.cause": "failures"}
        ),
        "the safeguard's pause",
    )


async def test_tasks_are_filtered_and_sorted_on_a_phone_and_back_keeps_the_place(page, owner):
    await troubled_tasks(owner)
    await page.set_viewport_size(PHONE)
    await page.goto("tasks")
    await field(page, "Sort").select_option("Paused first")
    await expect(names(page)).to_have_text(["Stopped", "Resting", "Broken", "Healthy"])
    await expect(page.locator(".task .badge").filter(visible=True)).to_have_text(
        ["Auto-paused", "Failing", "Paused", "Failing"]
    )
    await field(page, "Sort").select_option("By name")
    for choice, expected in (("Paused", ["Resting", "Stopped"]), ("Failing", ["Broken", "Stopped"])):
        await field(page, "Show").select_option(choice)
        await expect(names(page)).to_have_text(expected)
    await page.get_by_role("searchbox").fill("  broken ")
    await expect(names(page)).to_have_text(["Broken"])

    await press(page, "Broken", "link")
    await expect(badges(page)).to_have_text(["Failing"])
    await page.go_back()
    await expect(names(page)).to_have_text(["Broken"])
    await expect(field(page, "Show")).to_have_value("failing")
    await expect(field(page, "Sort")).to_have_value("name")


async def test_the_overview_names_troubled_and_paused_tasks_and_its_numbers_lead_to_what_they_count(page, owner):
    await troubled_tasks(owner)
    await page.reload()
    await expect(names(page)).to_have_text(["Stopped", "Broken", "Resting"])
    await shows(page, f"Paused by {owner.email}.")
    for number, count in (("Tasks 4", 4), ("Need attention 2", 2), ("Paused 2", 2), ("Runs 3", 3), ("Failed 2", 2)):
        await press(page, number, "link")
        await titled(page, re.compile("Tasks|Runs"))
        await expect(page.locator("tbody .name")).to_have_count(count)
        await page.go_back()


async def test_the_overview_links_to_the_tasks_that_it_leaves_out(page, owner):
    owner.deployment.agent.missing.add("absent")
    for _ in range(13):
        await owner.create(dynamic_agent_id="absent")
    for _ in range(11):
        await owner.post(f"{(await owner.create()).path}/pause")
    await page.reload()
    await expect(names(page)).to_have_count(20)
    await expect(page.locator(".more a")).to_have_text(["3 more needing attention", "1 more paused"])
    await press(page, "3 more needing attention", "link")
    await titled(page, "Tasks")
    await expect(page.locator(".badge", has_text="Check failed")).to_have_count(13)


async def test_a_run_in_review_counts_as_a_failure_nowhere(page, owner):
    await (await owner.create(MANUAL, breaks())).run()
    await page.reload()
    await expect(page.locator(".task .badge")).to_have_text(["Needs review"])
    await expect(page.locator(".recent-runs")).to_have_accessible_name(re.compile(r"^Needs review: 1\. Latest"))
    for figure in ("Failing 0", "Failed 0", "Success rate –"):  # noqa: RUF001
        await expect(page.get_by_role("link", name=figure)).to_be_visible()


async def test_a_task_that_failures_paused_says_when_it_is_next_tried(page, owner):
    task = await owner.create(MANUAL, fails("No."), budget={"max_consecutive_failures": 1})
    await task.run()
    for address in ("./", f"tasks/{task.id}"):
        await page.goto(address)
        await shows(page, re.compile(r"Next trial: in \dm"))
    due = await page.locator(".notice time").first.get_attribute("datetime")
    assert due == (await task.read())["paused"]["next_trial_at"]


async def test_a_phone_shows_whole_reasons_all_sections_and_a_deliverys_time_and_run(page, owner):
    task = await owner.create(GITHUB, fails("No."), budget={"max_consecutive_failures": 1})
    run_id = await task.accept()
    await (await owner.create(MANUAL, breaks())).run()  # so that the Inbox shows a count
    await page.set_viewport_size(PHONE)
    await page.reload()
    await shows(page, "Auto-paused")
    await expect(page.get_by_role("link", name="Templates")).to_be_in_viewport(ratio=1)
    assert await page.locator(".task *").evaluate_all("all => all.every((one) => one.scrollWidth <= one.offsetWidth)")

    await page.goto(f"tasks/{task.id}/deliveries")
    await expect(page.locator("label", has=page.get_by_role("switch"))).to_have_text("Enabled")
    await expect(page.locator("tbody time").filter(visible=True)).to_have_count(1)
    await press(page, "Open run", "link")
    await titled(page, f"Run {run_id[:8]}")


async def test_a_task_that_a_publish_breaks_says_so(page, owner):
    playbook = await owner.publish("Deploy.", name="Release")
    task = await owner.create(GITHUB, playbook=playbook)
    await page.goto(f"tasks/{task.id}")
    await expect(page.get_by_role("link", name="Release", exact=True)).to_be_visible()
    await edit_draft(owner, playbook, lambda draft: draft.update(inputs={"ticket": {"required": True}}))
    await owner.post(f"/playbooks/{playbook}/publish")
    await expect(badges(page)).to_have_text(["Check failed"])
    await shows(page, "ticket")


async def test_a_task_is_failing_until_it_succeeds(page, owner):
    task = await owner.create(MANUAL, fails("No."), says("Done."))
    await page.goto(f"tasks/{task.id}")
    await expect(badges(page)).to_have_text(["Active"])
    for expected in ("Failing", "Active"):
        await task.run()
        await expect(badges(page)).to_have_text([expected])


async def test_a_failed_check_has_its_time_and_goes_with_its_cause(page, owner):
    owner.deployment.agent.missing.add("not-there-yet")
    task = await owner.create(dynamic_agent_id="not-there-yet")
    await page.goto(f"tasks/{task.id}")
    await expect(badges(page)).to_have_text(["Check failed"])
    await expect(page.locator(".notice", has_text="Checked").locator("time")).to_be_visible()
    owner.deployment.agent.missing.remove("not-there-yet")
    await task.run()
    await expect(badges(page)).to_have_text(["Active"])


async def test_a_slack_task_has_no_secret_until_one_is_given(page, owner):
    task = await owner.create({"type": "webhook", "provider": "slack"})
    await page.goto(f"tasks/{task.id}")
    await expect(badges(page)).to_have_text(["Needs secret"])
    await press(page, "add the secret", "link")
    await shows(page, "No secret is stored.")
    await press(page, "Add secret")
    await fill(page, {"Signing secret from Slack": "issued-by-slack"})
    await press(page, "Save secret")
    await shows(page, "A secret is stored")
    await expect(badges(page)).to_have_text(["Active"])


async def test_an_unreadable_task_is_named_and_can_be_deleted(page, owner):
    damaged = task_body({"type": "telepathy"}, _id="damaged", name="Damaged", owner_id=owner.email)
    await owner.deployment.database.autonomous_tasks.insert_one(damaged)
    await page.reload()
    await click(page.get_by_role("row").filter(has_text="Unreadable").get_by_role("link"))
    await titled(page, "Damaged")
    await shows(page, "cannot be read")
    await press(page, "Delete")
    await press(page, "Delete task")
    await shows(page, "No tasks yet")


async def test_a_task_whose_schedule_is_no_longer_allowed_needs_attention(page, owner):
    too_fast = task_body({"type": "interval", "seconds": 5}, _id="too-fast", owner_id=owner.email)
    await owner.deployment.database.autonomous_tasks.insert_one(too_fast)
    await page.goto("tasks?show=attention")
    await expect(page.locator(".task .badge").first).to_have_text("Blocked")
    await press(page, "Triage", "link")
    await shows(page, "The schedule cannot be used")


async def test_a_tasks_rules_are_given_in_words(page, owner):
    timed = await owner.create({"type": "cron", "schedule": "30 2 * * sun", "timezone": "Europe/London"})
    await page.goto(f"tasks/{timed.id}")
    for words in ("At 02:30 on Sunday (Europe/London)", "Pauses after 10 failed runs in a row.", "Nobody is told."):
        await shows(page, words)

    rules = {"filter": {"event": "pull_request", "actions": ["opened", "closed"]}, "rate_limit": {"limit": 3}}
    notify = {"to": ["ops"], "events": ["failure", "pause"]}
    hook = await owner.create(GITHUB | rules, budget={"max_runs_per_day": 9}, notify=notify)
    await page.goto(f"tasks/{hook.id}")
    await timed.delete()  # now that no page polls it
    for words in (
        "Runs only if the header X-GitHub-Event is “pull_request”, and the field action is “opened” or “closed”.",
        "At most 3 runs within 1 minute.",
        "At most 9 runs a day (UTC).",
        "Tells ops when a run fails or the task is paused.",
    ):
        await shows(page, words)


async def test_the_health_warning_comes_and_goes_without_a_reload(page, service):
    warning = page.get_by_role("status").filter(has_text="No worker is running")
    await press(page, "Tasks", "link")
    await service.workers[0].stop()
    try:
        await expect(warning).to_be_visible()
    finally:
        await service.workers[0].start()
    await expect(warning).to_have_count(0)
