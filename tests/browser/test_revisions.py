from playwright.async_api import expect

from tests.support.pages import field, press, shows, unfold


async def test_a_run_leads_to_its_revision_which_can_be_restored(page, owner):
    task = await owner.create(prompt="Read the alerts.\nReport what matters.")
    await task.edit(prompt="Read the alerts.\n<b>Restart</b> what failed.", timeout_seconds=60)
    run = await task.run()

    await page.goto(f"runs/{run['run_id']}")
    await press(page, "2", "link")
    await expect(page.locator("del")).to_have_text(["- Report what matters."])
    await expect(page.locator("ins")).to_have_text(["+ <b>Restart</b> what failed.", "+ 60"])
    await page.get_by_label("Show").select_option("All of it")
    await shows(page, "trigger.type")
    await press(page, "Close")

    await press(page, "Restore: revision 1")
    await expect(page.locator("ins")).to_have_text(["+ Report what matters."])
    await press(page, "Restore")
    await shows(page, "3. Restored")
    assert (await task.read())["prompt"] == "Read the alerts.\nReport what matters."


async def test_a_playbooks_earlier_version_becomes_the_draft(page, owner):
    path = f"/playbooks/{await owner.publish('One.')}"
    await owner.call("PUT", path, {"name": "Playbook", "steps": [{"name": "step 1", "prompt": "Two."}]})
    await owner.post(f"{path}/publish")

    await page.goto(f".{path}")
    await unfold(page, "Version 1")
    await press(page, "Restore: version 1")
    await expect(page.locator("ins")).to_have_text(["+ One."])
    await press(page, "Restore")
    await expect(field(page, "Prompt")).to_have_value("One.")
    await shows(page, "Tasks still run version 2.")
