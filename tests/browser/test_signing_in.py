from playwright.async_api import expect

from app.http.console.link import sign_in_link
from app.kit.clock import now
from tests.support.pages import holding_requests, press, shows, titled

LOCAL_TOKEN = "a-local-token-of-at-least-32-characters"


async def test_signing_in_returns_to_the_page_that_was_asked_for(stranger, issuer):
    issuer.person = {}
    await stranger.goto("runs?state=failed")
    await press(stranger, "Sign in")
    await shows(stranger, "No run matches")
    assert stranger.url.endswith("/console/runs?state=failed")
    assert await stranger.evaluate("document.cookie") == ""

    await press(stranger, "Sign out")
    await titled(stranger, "Sign in")


async def test_a_refusal_to_sign_in_is_explained(stranger, issuer, refusals):
    refusals.add(401)
    issuer.person = {"email_verified": False}
    await stranger.goto("./")
    await press(stranger, "Sign in")
    await expect(stranger.get_by_role("alert")).to_contain_text("no verified email")


async def test_an_ended_session_leads_back_to_signing_in(page, service, refusals):
    refusals.add(401)
    async with holding_requests(page, "**/console/api/tasks?*") as asked:
        await press(page, "Tasks", "link")  # first, since a poll that met the ended session would take the link away
        await asked.wait()
        await service.database.autonomous_console_sessions.delete_many({})
    await titled(page, "Sign in")


async def test_the_link_leaves_the_address_bar_and_its_session_survives_a_restart(launch, stranger):
    """`launch` comes first, so that the page is closed before its service is stopped."""
    dev = await launch(workers=0, AUTH_MODE="local", LOCAL_TOKEN=LOCAL_TOKEN)
    await stranger.goto(f"{dev.urls[0]}/console")
    await shows(stranger, "autonomous console-link")
    await stranger.goto(sign_in_link(dev.urls[0], LOCAL_TOKEN, now()))
    await titled(stranger, "Welcome")
    assert stranger.url == f"{dev.urls[0]}/console/"

    await stranger.goto("about:blank")
    await dev.restart()
    await stranger.go_back()
    await titled(stranger, "Welcome")
