"""A save does once what the person saw: with a double click, a lost reply, or a change made elsewhere."""

import re

import pytest
from playwright.async_api import expect

from tests.support.forms import BASICS, CATCH_UP, described_as, edit_draft, holds, save_task
from tests.support.pages import (
    GAPS_MS,
    add_latency,
    double_click,
    field,
    fill,
    holding_requests,
    lose_next_reply,
    press,
    shows,
    titled,
)
from tests.support.users import GITHUB, TaskHandle

A_PLAYBOOK = {"Name": "Release", "Step name": "Draft", "Prompt": "Draft notes."}


@pytest.mark.parametrize("gap_ms", GAPS_MS)
async def test_a_double_click_makes_one_task_and_one_playbook(page, owner, gap_ms):
    await page.goto("tasks/new?trigger=manual")
    await fill(page, BASICS)
    await add_latency(page)
    await double_click(page.get_by_role("button", name="Create task"), gap_ms)
    await titled(page, "Nightly report")

    await press(page, "Playbooks", "link")
    await press(page, "New playbook", "link")
    await fill(page, A_PLAYBOOK)
    await double_click(page.get_by_role("button", name="Save and publish"), gap_ms)
    await shows(page, "Version 1 is published.")
    assert len(await owner.get("/tasks")) == 1
    assert [each["latest_version"] for each in await owner.get("/playbooks")] == [1]


async def test_creating_again_after_a_lost_reply_and_a_reload_gives_the_first_task_and_its_secret(
    page, owner, refusals
):
    refusals.add(504)
    await page.goto("tasks/new?trigger=webhook")
    await fill(page, BASICS)
    await lose_next_reply(page, "**/api/v1/tasks")
    await press(page, "Create task")
    await shows(page, "it is safe to press again")
    await page.reload()
    await press(page, "Create task")
    secret = await field(page, "Secret").input_value()
    [task] = await owner.get("/tasks")
    assert (await TaskHandle(owner, task).deliver(secret=secret)).status_code == 202


async def test_a_correction_after_a_lost_reply_makes_no_second_task(page, owner, refusals):
    refusals.update((422, 504))
    await page.goto("tasks/new?trigger=manual")
    await fill(page, BASICS)
    await lose_next_reply(page, "**/api/v1/tasks")
    await press(page, "Create task")
    await shows(page, "it is safe to press again")
    await fill(page, {"Prompt": "Summarise the week."})
    await press(page, "Create task")
    await shows(page, "not yet what you changed after pressing")
    await save_task(page, "Nightly report")
    assert [each["prompt"] for each in await owner.get("/tasks")] == ["Summarise the week."]


async def test_saving_again_after_a_lost_reply_is_no_conflict(page, owner, refusals):
    refusals.update((412, 504))
    task = await owner.create()
    await page.goto(f"tasks/{task.id}/edit")
    await fill(page, {"Name": "Renamed"})
    await lose_next_reply(page, f"**/api/v1/tasks/{task.id}", "PUT")
    await press(page, "Save changes")
    await shows(page, "it is safe to press again")
    await save_task(page, "Renamed")
    assert (await task.stored())["revision"] == 2


async def test_a_stale_task_form_is_refused_and_then_shows_both_changes(page, owner, refusals):
    refusals.add(412)
    task = await owner.create({"type": "cron", "schedule": "0 9 * * *"})
    await page.goto(f"tasks/{task.id}/edit")
    await fill(page, {"Name": "Mine", "Prompt": "My prompt.", "Description (optional)": "My words."})
    secret = (await task.edit(prompt="Their prompt.", name="Theirs", trigger=GITHUB))["webhook_setup"]["secret"]
    await add_latency(page)
    await double_click(page.get_by_role("button", name="Save changes"), max(GAPS_MS))
    await expect(page.get_by_role("alert")).to_contain_text("Not saved: this task has changed")
    assert (await task.read())["name"] == "Theirs"

    await press(page, CATCH_UP)
    await expect(page.get_by_role("radio", name="Webhook")).to_be_checked()
    await described_as(field(page, "Name"), "Changed elsewhere to .*Theirs")
    await press(page.locator(".field", has=field(page, "Prompt")), "Use that instead")
    await save_task(page, "Mine")
    saved = await task.read()
    assert (saved["prompt"], saved["description"]) == ("Their prompt.", "My words.")
    assert (await task.deliver(secret=secret)).status_code == 202


async def test_a_task_that_was_deleted_meanwhile_can_be_saved_as_a_new_one(page, owner, refusals):
    refusals.add(404)
    task = await owner.create()
    await page.goto(f"tasks/{task.id}/edit")
    await fill(page, {"Prompt": "An hour's work."})
    await task.delete()
    await press(page, "Save changes")
    await press(page, "Save as a new task")
    await titled(page, "Triage")
    assert [each["prompt"] for each in await owner.get("/tasks")] == ["An hour's work."]


async def test_a_stale_editor_does_not_publish_without_the_approval_that_another_tab_added(page, owner, refusals):
    refusals.add(412)
    playbook = await owner.publish("Plan.", "Deploy.", "Tidy.", "Boast.")
    await page.goto(f"playbooks/{playbook}")
    await field(page, "Prompt").nth(1).fill("Deploy slowly.")
    await page.get_by_role("button", name="Remove step").nth(2).click()

    def change(draft):
        draft["steps"][1]["approval"] = {"message": "Ship it?"}
        draft["steps"] = [{"name": "check", "prompt": "Check."}, *draft["steps"][:3]]

    await edit_draft(owner, playbook, change)
    await press(page, "Save and publish")
    await press(page, CATCH_UP)
    await holds(page, "Prompt", "Check.", "Plan.", "Deploy slowly.")
    await shows(page, "The step “step 4” was removed elsewhere. The step “check” was added elsewhere.")
    assert len(await owner.get(f"/playbooks/{playbook}/versions")) == 1

    await press(page, "Save and publish")
    await shows(page, "Version 2 is published.")
    step = (await owner.get(f"/playbooks/{playbook}/versions/2"))["steps"][2]
    assert (step["prompt"], step["approval"]["message"]) == ("Deploy slowly.", "Ship it?")


async def test_a_change_between_saving_and_publishing_is_not_published(page, owner, refusals):
    refusals.add(412)
    playbook = await owner.publish("Plan.")
    await page.goto(f"playbooks/{playbook}")
    await fill(page, {"Prompt": "Plan well."})
    async with holding_requests(page, "**/publish", "POST") as publishing:
        await press(page, "Save and publish")
        await publishing.wait()
        await edit_draft(owner, playbook, lambda draft: draft["steps"][0].update(prompt="Delete everything."))
    await expect(page.get_by_role("alert")).to_contain_text("Not published")
    assert len(await owner.get(f"/playbooks/{playbook}/versions")) == 1


async def test_publishing_names_the_tasks_that_it_will_break_and_a_draft_stands_under_no_version(page, owner):
    playbook = await owner.publish("Deploy.")
    await owner.create(GITHUB, playbook=playbook, name="Follows")
    await owner.create(GITHUB, playbook={"id": playbook, "version": 1}, name="Pinned")
    await page.goto(f"playbooks/{playbook}")
    await expect(badge := page.locator("header.page .badge")).to_have_text("Version 1")
    await page.get_by_text("Inputs and fallback").click()
    await press(page, "Add input")
    await fill(page, {"Input name": "env"})
    await field(page, "Required").check()
    await expect(badge).to_have_text("Unsaved changes")
    await press(page, "Save and publish")
    await expect(page.get_by_role("dialog").get_by_role("listitem")).to_contain_text(["Follows"])
    await expect(page.get_by_role("dialog")).not_to_contain_text("Pinned")
    await press(page, "Go back")
    await expect(badge).to_have_text("Draft")
    await shows(page, "Tasks still run version 1.")

    await press(page, "Save and publish")
    await press(page, "Publish anyway")
    await expect(badge).to_have_text("Version 2")
    await expect(page.locator("summary", has_text=re.compile(r"^Version \d"))).to_have_count(2)
    assert (await owner.get(f"/playbooks/{playbook}/versions/2"))["inputs"]["env"]["required"]
