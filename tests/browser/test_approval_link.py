"""The page to which a notification links."""

from playwright.async_api import expect

from tests.support.pages import button, press, shows


async def test_an_approvers_link_leads_through_sign_in_to_that_request(stranger, issuer, owner):
    playbook = await owner.publish({"prompt": "Restart.", "approval": {"message": "Restart the database?"}})
    task = await owner.create(playbook=playbook, approvers=["group:on-call"])
    run_id = await task.start()
    approval = await owner.approval_of(run_id)

    issuer.person = {"email": "on-call@example.com", "sub": "on-call", "groups": ["on-call"]}
    await stranger.goto(f"approvals/{approval['id']}")
    await press(stranger, "Sign in")
    await shows(stranger, "Restart the database?")
    await expect(stranger.locator("main a[href*='/runs/']")).to_have_count(0)
    await press(stranger, "Approve")
    await shows(stranger, "Approved by on-call@example.com")
    assert (await owner.finished(run_id))["state"] == "success"

    await stranger.reload()
    await expect(stranger.locator(".decision")).to_contain_text("Approved by on-call@example.com")


async def test_a_requester_who_may_not_approve_can_still_reject(page, owner):
    playbook = await owner.publish({"prompt": "Restart.", "approval": True})
    task = await owner.create(playbook=playbook, approvers=["group:on-call"], prevent_self_approval=True)
    approval = await owner.approval_of(await task.start())
    await page.goto(f"approvals/{approval['id']}")
    await shows(page, "Someone else must approve this.")
    await expect(button(page, "Approve")).to_have_count(0)
    await press(page, "Reject")
    await shows(page, f"Rejected by {owner.email}")
