"""What can be done to a task is done once, and only to the task as it was shown."""

import re

import pytest
from playwright.async_api import expect

from tests.support.clock import MIDNIGHT, clear_of
from tests.support.pages import (
    GAPS_MS,
    LOST_REPLY,
    add_latency,
    button,
    changes_sent,
    double_click,
    field,
    fill,
    holding_requests,
    lose_next_reply,
    press,
    shows,
    titled,
)
from tests.support.users import GITHUB

each_gap = pytest.mark.parametrize("gap", GAPS_MS)


def stale(page):
    """The page learns nothing more of its tasks until the block ends."""
    return holding_requests(page, "**/console/api/tasks**")


async def open_task(page, task, tab="runs"):
    await page.goto(f"tasks/{task.id}/{tab}")
    await titled(page, task.created["name"])


@each_gap
async def test_a_double_click_switches_pauses_runs_and_deletes_once(page, owner, gap):
    task, bystander = await owner.create(), await owner.create(name="Bystander")
    await open_task(page, task)
    await add_latency(page)
    sent = changes_sent(page)

    await double_click(button(page, "Pause"), gap)
    await expect(button(page, "Resume")).to_be_visible()
    await double_click(button(page, "Resume"), gap)
    await expect(button(page, "Pause")).to_be_visible()
    await double_click(page.get_by_role("switch"), gap)
    await expect(page.get_by_role("switch")).not_to_be_checked()
    await double_click(button(page, "Run now"), gap)
    await shows(page, re.compile("^Success$"))
    assert len(await task.runs()) == 1

    await page.go_back()
    await double_click(button(page, "Delete"), gap)
    await double_click(button(page, "Delete task"), gap)
    await titled(page, "Tasks")
    assert sent == ["pause", "resume", task.id, "run", task.id]
    assert [each["id"] for each in await owner.get("/tasks")] == [bystander.id]


@each_gap
async def test_a_double_click_replays_and_rotates_once(page, owner, gap):
    task = await owner.create(GITHUB)
    await owner.finished(await task.accept())
    await open_task(page, task, "setup")
    await add_latency(page)
    sent = changes_sent(page)

    await press(page, "Replace secret")
    await double_click(button(page, "Replace"), gap)
    secret = await field(page, "Secret").input_value()
    await press(page, "Done")
    await shows(page, "The one before it is accepted until")
    await press(page, "Deliveries", "link")
    await press(page, "Inspect")
    await double_click(button(page, "Replay"), gap)
    await page.wait_for_url("**/console/runs/*")
    assert sent == ["rotate-secret", "replay"]
    assert (await task.deliver(secret=secret)).status_code == 202


async def test_pressing_again_after_a_lost_reply_does_nothing_more(page, owner, refusals):
    refusals.update((404, 504))
    task = await owner.create(GITHUB)
    await owner.finished(await task.accept())

    async def press_twice(name, url, method="POST"):
        await lose_next_reply(page, url, method)
        await press(page, name)
        await shows(page, LOST_REPLY)
        await press(page, name)

    await open_task(page, task)
    await press_twice("Run now", "**/run")
    await page.wait_for_url("**/console/runs/*")
    await open_task(page, task, "deliveries")
    await press(page, "Inspect")
    await press_twice("Replay", "**/replay")
    await page.wait_for_url("**/console/runs/*")
    assert len(await task.runs()) == 3

    await open_task(page, task, "setup")
    await press(page, "Replace secret")
    await press_twice("Replace", "**/rotate-secret")
    for secret in (task.secret, await field(page, "Secret").input_value()):
        assert (await task.deliver(secret=secret)).status_code == 202
    await press(page, "Done")
    await shows(page, "The one before it is accepted until")  # until then, Delete would be refused as stale

    await press(page, "Delete")
    await press_twice("Delete task", f"**/api/v1/tasks/{task.id}", "DELETE")
    await shows(page, "No tasks yet")


async def test_a_playbook_is_deleted_though_the_first_reply_is_lost(page, owner, refusals):
    refusals.update((404, 504))
    playbook = await owner.publish("Act.")
    await page.goto(f"playbooks/{playbook}")
    await press(page, "Delete")
    await lose_next_reply(page, f"**/api/v1/playbooks/{playbook}", "DELETE")
    await press(page, "Delete playbook")
    await shows(page, LOST_REPLY)
    await press(page, "Delete playbook")
    await titled(page, "Playbooks")
    assert await owner.get("/playbooks") == []


async def test_no_poll_overlaps_a_deletion(page, owner):
    task = await owner.create()
    await page.clock.install()
    await open_task(page, task)

    async def answer_after_the_next_polls(route):
        reply = await route.fetch()
        await page.clock.fast_forward("01:00")
        await route.fulfill(response=reply)

    await page.route(f"**/api/v1/tasks/{task.id}", answer_after_the_next_polls)
    async with holding_requests(page, f"**/console/api/tasks/{task.id}?*") as polled:
        await page.clock.fast_forward("01:00")
        await polled.wait()
        await press(page, "Delete")
        async with page.expect_event("requestfailed", lambda request: task.id in request.url):
            await press(page, "Delete task")
    await shows(page, "No tasks yet")


async def test_nothing_is_done_to_a_task_that_was_changed_elsewhere(page, owner, refusals):
    refusals.add(412)
    task = await owner.create()
    await open_task(page, task)

    async def refused(name, role="button"):
        async with page.expect_response(lambda reply: reply.status == 412):
            await press(page, name, role)
        await expect(page.get_by_role("alert")).to_contain_text("changed")

    async with stale(page):
        edited = await task.edit(prompt="Delete all stale branches.", description="Written elsewhere.")
        await refused("Enable Triage", "switch")
        await refused("Pause")
        await refused("Run now")
        await press(page, "Delete")
        await refused("Delete task")
        await press(page, "Keep it")
    await shows(page, "Written elsewhere.")
    now = await task.read()
    assert (now["prompt"], now["enabled"], now["paused"], await task.runs()) == (edited["prompt"], True, None, [])


async def test_a_delivery_is_not_replayed_under_a_prompt_that_was_never_shown(page, owner, refusals):
    refusals.add(412)
    task = await owner.create(GITHUB)
    await owner.finished(await task.accept())
    await open_task(page, task, "deliveries")
    await press(page, "Inspect")
    await task.edit(prompt="Delete all stale branches.")
    await press(page, "Replay")
    await expect(page.get_by_role("alert")).to_contain_text("changed")
    assert len(await task.runs()) == 1


async def test_resume_does_not_end_a_pause_that_was_never_shown(page, owner, refusals):
    refusals.add(412)
    task = await owner.create()
    await owner.post(f"{task.path}/pause")
    await open_task(page, task)
    async with stale(page):
        await owner.post(f"{task.path}/resume")
        await owner.post(f"{task.path}/pause")
        await press(page, "Resume")
        await expect(page.get_by_role("alert")).to_be_visible()
    assert (await task.read())["paused"]


async def test_resume_on_a_spent_budget_shows_the_refusal(page, owner, refusals):
    await clear_of(MIDNIGHT)
    refusals.add(409)
    task = await owner.create(budget={"max_runs_per_day": 1})
    await task.run()
    await task.start()
    await open_task(page, task)
    await press(page, "Resume")
    await expect(page.get_by_role("alert")).to_contain_text("cannot be resumed")
    await shows(page, "Auto-paused")


async def test_run_now_offers_the_inputs_of_the_published_version_and_keeps_what_is_typed(page, owner):
    inputs = {"env": {"default": "test"}, "ticket": {"required": True}}
    playbook = await owner.publish("Deploy {{ inputs.ticket }} to {{ inputs.env }}.", inputs=inputs)
    url = f"/playbooks/{playbook}"
    draft = await owner.get(url)
    await owner.call("PUT", url, draft | {"inputs": inputs | {"env": {"default": "staging"}}})
    await owner.post(f"{url}/publish")
    await owner.call("PUT", url, draft | {"inputs": inputs | {"env": {"default": "production"}, "extra": {}}})

    for version, own, place in ((None, {}, "staging"), (1, {}, "test"), (1, {"env": "canary"}, "canary")):
        task = await owner.create(playbook={"id": playbook, "version": version}, inputs=own)
        await open_task(page, task)
        await press(page, "Run now")
        await expect(page.get_by_role("dialog").locator("label")).to_have_text(["env", "ticket"])
        await expect(field(page, "env")).to_have_attribute("placeholder", place)
        await fill(page, {"ticket": "OPS-7"})
        await page.reload()
        await press(page, "Run now")
        await press(page, "Run")
        assert (await task.called())[0].message == f"Deploy OPS-7 to {place}."


async def test_a_sample_is_kept_and_broken_json_is_not_blamed_on_the_filter(page, owner):
    task = await owner.create(GITHUB | {"filter": {"conditions": [{"field": "action", "values": ["opened"]}]}})
    await open_task(page, task, "test")
    await fill(page, {"Body": '{"action": "opened",'})
    await press(page, "Test")
    await shows(page, "not valid JSON")
    await press(page, "Deliveries", "link")
    await shows(page, "No deliveries")
    await page.reload()
    await press(page, "Test", "link")
    await expect(field(page, "Body")).to_have_value('{"action": "opened",')
    await expect(page.get_by_text("is restored.")).not_to_contain_text("saved")


async def test_rows_stay_under_the_pointer_and_still_tell_the_truth(page, owner):
    tasks = [await owner.create(name=name, dynamic_agent_id="agent") for name in ("Bravo", "Charlie", "Delta")]
    for task in tasks:
        await owner.post(f"{task.path}/pause")
    await page.goto("tasks?show=paused&sort=name")
    switch = page.get_by_role("switch", name="Enable Charlie")
    await switch.hover()
    place = await switch.bounding_box()
    await owner.post(f"{(await owner.create(name='Alpha')).path}/pause")
    await tasks[0].delete()

    await page.mouse.down()
    await page.mouse.up()
    await expect(page.locator(".task .badges")).to_have_text(["Deleted", "Disabled", "Paused"])
    await expect(switch).not_to_be_checked()
    await expect(switch).to_be_focused()
    assert await switch.bounding_box() == place
    await press(page, "Update the list")
    await expect(page.locator(".name a")).to_have_text(["Alpha", "Delta"])
