"""Typing is never lost, and never shown to someone else."""

import pytest
from playwright.async_api import expect

from tests.support.forms import BASICS, described_as, has_error, holds, save_task
from tests.support.pages import (
    GAPS_MS,
    click,
    double_click,
    enter_twice,
    field,
    fill,
    holding_requests,
    press,
    shows,
    titled,
    unfold,
)

RESTORED = "is restored. It is not saved yet."


async def kept(page):
    return await page.evaluate("JSON.stringify([localStorage, sessionStorage])")


async def expire(owner):
    await owner.deployment.database.autonomous_console_sessions.delete_many({"caller.email": owner.email})


async def test_a_task_form_survives_leaving_and_a_reload_until_it_is_discarded(page):
    await page.goto("tasks/new")
    await press(page, "Webhook", "radio")
    await field(page, "Pull requests").check()
    await press(page, "Add filter")
    await unfold(page, "Condition")
    typed = BASICS | {"Field": "action", "Input mappings": '{"half'}
    await fill(page, typed)
    await press(page, "Runs", "link")
    await titled(page, "Runs")
    for come_back in (page.go_back, page.reload):
        await come_back()
        await shows(page, RESTORED)
        await expect(field(page, "Pull requests")).to_be_checked()
        for label, value in typed.items():
            await holds(page, label, value)

    await press(page, "Discard it")
    await holds(page, "Name", "")
    await page.reload()
    await holds(page, "Name", "")
    await expect(page.get_by_text(RESTORED)).to_have_count(0)


async def test_use_in_a_task_chooses_its_playbook_and_keeps_what_was_typed(page, owner):
    playbook = await owner.publish("Deploy.")
    await page.goto("tasks/new")
    await fill(page, {"Name": "Begun earlier"})
    await page.goto(f"playbooks/{playbook}")
    await press(page, "Use in a task", "link")
    await holds(page, "Name", "Begun earlier")
    await holds(page, "Playbook", playbook)
    await field(page, "Playbook").select_option("")
    await page.reload()
    await holds(page, "Playbook", "")


@pytest.mark.parametrize("noun", ["task", "playbook"])
async def test_typing_outlives_a_deletion_elsewhere_and_a_reload(page, owner, refusals, noun):
    refusals.add(404)
    url = (await owner.create()).path if noun == "task" else f"/playbooks/{await owner.publish('Deploy.')}"
    await page.goto(f".{url}/edit" if noun == "task" else f".{url}")
    await fill(page, {"Prompt": "An hour's work."})
    await owner.call("DELETE", url)
    await page.reload()
    async with page.expect_response(lambda reply: reply.status == 201):
        await press(page, f"Save as a new {noun}")
    [saved] = await owner.get(f"/{noun}s")
    assert saved.get("steps", [saved])[0]["prompt"] == "An hour's work."


async def test_typing_waits_through_an_expired_sign_in_and_is_forgotten_once_saved(page, owner, refusals):
    refusals.add(401)
    await page.goto("tasks/new?trigger=manual")
    await fill(page, BASICS)
    await expire(owner)
    await press(page, "Create task")
    await press(page, "Sign in")
    await holds(page, "Prompt", BASICS["Prompt"])
    await press(page, "Create task")
    await titled(page, "Nightly report")
    assert BASICS["Prompt"] not in await kept(page)


async def test_the_next_person_to_sign_in_gets_nothing_of_it(page, owner, issuer, service):
    await page.goto("tasks/new?trigger=manual")  # a schedule's preview could meet the expired session
    await fill(page, BASICS)
    await expire(owner)
    await page.reload()
    other = service.user()
    issuer.person = {"email": other.email, "sub": other.subject}
    await press(page, "Sign in")
    await holds(page, "Prompt", "")
    assert BASICS["Prompt"] not in await kept(page)

    await fill(page, BASICS)
    second_tab = await page.context.new_page()
    await second_tab.goto("tasks")
    await titled(second_tab, "Tasks")
    await press(second_tab, "Sign out")
    await titled(page, "Sign in")
    assert BASICS["Prompt"] not in await kept(page)


async def test_a_browser_with_no_room_says_so_and_still_saves(page):
    await page.goto("tasks/new?trigger=manual")
    await page.evaluate("localStorage.setItem('ballast', 'x'.repeat(5 * 2 ** 20 - 1000))")
    await fill(page, BASICS | {"Prompt": "Summarise the day. " * 100})
    await shows(page, "no room to keep what you type")
    await press(page, "Create task")
    await titled(page, "Nightly report")


async def test_a_secret_is_never_kept(page):
    await page.goto("tasks/new?trigger=webhook")
    await fill(page, BASICS)
    await field(page, "Provider").select_option("Slack")
    await press(page, "Create task")
    await fill(page, {"Signing secret from Slack": "issued-by-slack"})
    await page.reload()
    assert "issued-by-slack" not in await kept(page)


async def test_restored_typing_says_what_it_would_overwrite_and_keeps_the_rest(page, owner):
    task = await owner.create()
    await page.goto(f"tasks/{task.id}/edit")
    await fill(page, {"Prompt": "Mine."})
    await task.edit(prompt="Theirs.", description="Newer.")
    for _ in range(2):
        await page.reload()
        await shows(page, "The task has changed since")
        await described_as(field(page, "Prompt"), "Changed elsewhere to .*Theirs")
    await save_task(page)
    saved = await task.read()
    assert (saved["prompt"], saved["description"]) == ("Mine.", "Newer.")


async def test_typing_goes_on_through_a_slow_save(page, owner):
    await page.goto("playbooks/new")
    await fill(page, {"Name": "Release", "Step name": "Draft ", "Prompt": "One."})
    async with holding_requests(page, "**/api/v1/playbooks", "POST") as saving:
        await press(page, "Save and publish")
        await saving.wait()
        await field(page, "Prompt").press("End")
        await page.keyboard.type(" Two.")
    await shows(page, "Version 1 is published.")
    await shows(page, "not yet what you changed after pressing")
    await page.keyboard.type(" Three.")
    await holds(page, "Prompt", "One. Two. Three.")

    await page.reload()
    await holds(page, "Prompt", "One. Two. Three.")
    await expect(page.get_by_text("elsewhere")).to_have_count(0)
    await press(page, "Save draft")
    await shows(page, "The draft is saved.")
    [draft] = await owner.get("/playbooks")
    published = await owner.get(f"/playbooks/{draft['id']}/versions/1")
    assert [each["steps"][0]["prompt"] for each in (published, draft)] == ["One.", "One. Two. Three."]


@pytest.mark.parametrize("gap_ms", GAPS_MS)
@pytest.mark.parametrize("twice", [double_click, enter_twice])
async def test_a_second_press_removes_no_second_step_and_a_removal_is_undone(page, owner, twice, gap_ms):
    await page.goto(f"playbooks/{await owner.publish('One.', 'Two.', 'Three.')}")
    await field(page, "Prompt").first.fill("One, edited.")
    await twice(page.get_by_role("button", name="Remove step").first, gap_ms)
    await holds(page, "Prompt", "Two.", "Three.")
    await press(page, "Undo")
    await holds(page, "Prompt", "One, edited.", "Two.", "Three.")


async def test_steps_that_were_added_moved_and_removed_survive_a_reload(page, owner):
    await page.goto(f"playbooks/{await owner.publish('One.', 'Two.', 'Three.')}")
    await press(page, "Add step")
    await field(page, "Prompt").last.fill("Four.")
    await click(page.get_by_role("button", name="Move step down").first)
    await click(page.get_by_role("button", name="Remove step").nth(2))
    for _ in range(2):
        await page.reload()
        await holds(page, "Prompt", "Two.", "One.", "Four.")
    await expect(page.get_by_text("elsewhere")).to_have_count(0)


async def test_an_unfinished_draft_is_saved_and_publishing_says_what_it_lacks(page, owner, refusals):
    refusals.add(422)
    await page.goto("playbooks/new")
    await fill(page, {"Name": "Release", "Step name": "Draft", "Prompt": "Draft notes."})
    await press(page, "Add step")
    await field(page, "Step name").last.fill("Publish")
    await press(page, "Save draft")
    await expect(page.locator("header.page .badge")).to_have_text("Unfinished draft")
    assert [step["prompt"] for step in (await owner.get("/playbooks"))[0]["steps"]] == ["Draft notes.", ""]
    await press(page, "Save and publish")
    await has_error(field(page, "Prompt").last)
    await expect(page.locator("[aria-invalid]")).to_have_count(1)
