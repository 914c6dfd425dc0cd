"""Trying a task's unsaved changes on its past runs."""

import pytest
from playwright.async_api import expect

from app.kit.ports import free_port
from tests.support.deployment import deploy
from tests.support.scripted import calls_tools, completes


@pytest.fixture(scope="module")
async def service(servers, issuer, agents, tmp_path_factory):
    oidc = {"OIDC_ISSUER": issuer.url, "OIDC_AUDIENCE": issuer.audience, "OIDC_ELIGIBLE_EVERYONE": "true"}
    settings = agents.settings | oidc | {"PUBLIC_PORT": str(free_port())}
    async with deploy(servers, tmp_path_factory.mktemp("comparing"), **settings) as deployment:
        yield deployment


async def test_the_form_is_tried_on_past_runs_and_stays_unsaved(page, owner, agents):
    old, new = agents.script(), agents.script()
    old.plays(calls_tools(old.call("add_note", "bug")), completes("It is a bug."))
    new.plays(calls_tools(new.call("get_note"), new.call("delete_note", "57")), completes("<b>A duplicate.</b>"))
    task = await owner.create(**old.fields)
    await task.run()
    await task.run()
    await page.goto(f"tasks/{task.id}/edit")
    await page.get_by_label("Prompt", exact=True).fill(new.fields["prompt"])
    await page.get_by_role("button", name="Compare with past runs").click()
    await page.get_by_role("button", name="Compare", exact=True).click()

    results = page.get_by_role("dialog", name="Comparison with past runs")
    await expect(results.get_by_text("Finished")).to_be_visible()
    before, after = results.locator("section").nth(0), results.locator("section").nth(1)
    await expect(before).to_contain_text("It is a bug.")
    await expect(after).to_contain_text("<b>A duplicate.</b>")
    await expect(after).to_contain_text("notes.delete_note")
    await results.get_by_role("button", name="Close").click()
    await expect(page.get_by_label("Prompt", exact=True)).to_have_value(new.fields["prompt"])
    assert ((await task.read())["prompt"], set(new.made)) == (old.fields["prompt"], {"get_note"})

    await page.get_by_role("link", name="Cancel").click()
    await page.get_by_role("link", name="Comparisons").click()
    await page.get_by_role("button", name="Show").click()
    await expect(results.get_by_text("2 of 2")).to_be_visible()
