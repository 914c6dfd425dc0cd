"""What the tests of the console's forms share."""

import re

from playwright.async_api import expect

from tests.support.pages import field, press, titled

BASICS = {"Name": "Nightly report", "Agent": "reporter", "Prompt": "Summarise the day."}
CATCH_UP = "Show the latest, with my changes"


async def holds(page, label, *values):
    """The fields of that label hold these values, and there are no more of them."""
    await expect(field(page, label)).to_have_count(len(values))
    for index, value in enumerate(values):
        await expect(field(page, label).nth(index)).to_have_value(value)


async def described_as(control, words):
    await expect(control).to_have_accessible_description(re.compile(words))


async def has_error(control, words=r"\w\."):
    await expect(control).to_be_focused()
    await expect(control).to_have_attribute("aria-invalid", "true")
    await described_as(control, words)
    await expect(control.locator("..").locator("p.error")).to_be_in_viewport(ratio=1)


async def save_task(page, name="Triage"):
    await press(page, "Save changes")
    await titled(page, name)


async def edit_draft(owner, playbook, change):
    """As another tab would. `change` alters the draft in place."""
    draft = await owner.get(f"/playbooks/{playbook}")
    change(draft)
    await owner.call("PUT", f"/playbooks/{playbook}", draft)
