"""A step for each item of a list, from the editor to the run's page."""

import asyncio

from playwright.async_api import expect

from tests.support.agent import DONE, content, fails, held, says, streams, tool_end, tool_start
from tests.support.forms import has_error
from tests.support.items import start_over
from tests.support.pages import field, fill, press, shows


async def test_a_list_is_written_and_checked_in_the_editor(page, owner, refusals):
    refusals.add(422)
    playbook = await owner.publish("Look.")
    await page.goto(f"playbooks/{playbook}")
    await expect(field(page, "Items at once")).to_be_hidden()
    await fill(page, {"Prompt": "Look at {{ item }}.", "Do it for each item of": "run.id", "Items at once": "5"})
    await press(page, "Save and publish")
    await has_error(field(page, "Do it for each item of"), "ust give a list")
    await field(page, "Do it for each item of").fill("payload.repositories")
    await press(page, "Save and publish")
    await shows(page, "Version 2 is published.")
    await page.locator("summary", has_text="Version 2").click()
    await shows(page, "For each item of payload.repositories, 5 at once")


async def test_a_runs_page_follows_its_items(page, owner):
    gate, worked = asyncio.Event(), streams(tool_start("search", "1"), tool_end("1"), content("All **tidy**."), DONE)
    replies = [worked, fails("No such repository."), held(gate), says("Fine.")]
    repositories = [f"<b>acme/{number}</b>" for number in range(1, 23)]
    task, run_id = await start_over(owner, repositories, {"prompt": "{{ item }}"}, replies=replies)
    await task.called(3)
    await page.goto(f"runs/{run_id}")
    items = page.locator(".items details:has(> summary .badge)")
    await expect(items.nth(2)).to_contain_text("Running")
    await items.first.locator("summary").click()
    await expect(items.first).to_contain_text("<b>acme/1</b>")
    await expect(items.first.locator("code")).to_have_text("search")
    await expect(items.first.locator("strong")).to_have_text("tidy")

    gate.set()
    await shows(page, "Item 2 of 22")
    await press(page, "Next")
    await expect(items).to_have_count(2)
    await page.get_by_label("Show items").select_option("failed")
    await expect(items).to_have_count(1)
    await items.locator("summary").click()
    await expect(items).to_contain_text("No such repository.")
