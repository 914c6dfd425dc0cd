"""The page to which a notification links."""

from playwright.async_api import expect

from tests.support.pages import press, shows


async def test_an_approvers_link_leads_through_sign_in_to_that_request(stranger, issuer, owner):
    playbook = await owner.publish({"prompt": "Restart.", "approval": {"message": "Restart the database?"}})
    task = await owner.create(playbook=playbook, approvers=["group:on-call"])
    run_id = await task.start()
    approval = await owner.approval_of(run_id)

    issuer.person = {"email": "on-call@example.com", "sub": "on-call", "groups": ["on-call"]}
    await stranger.goto(f"approvals/{approval['id']}")
    await press(stranger, "Sign in")
    await shows(stranger, "Restart the database?")
    await press(stranger, "Approve")
    await shows(stranger, "Approved by on-call@example.com")
    assert (await owner.finished(run_id))["state"] == "success"

    await stranger.reload()
    await expect(stranger.locator(".decision")).to_contain_text("Approved by on-call@example.com")
