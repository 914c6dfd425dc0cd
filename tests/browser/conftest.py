"""Real Chromium, signed in by OIDC on the public port. `owner` is the same person, on the port behind the proxy."""

import json

import pytest
from playwright.async_api import expect

from app.kit.ports import free_port
from tests.support.chromium import running_chromium
from tests.support.deployment import deploy, throwaway_servers
from tests.support.issuer import issuer_fixture
from tests.support.waiting import WAIT_SECONDS

issuer = issuer_fixture("session")


@pytest.fixture(scope="session")
async def servers(tmp_path_factory):
    async with throwaway_servers(tmp_path_factory.mktemp("servers")) as running:
        yield running


@pytest.fixture(scope="session")
async def service(servers, issuer, tmp_path_factory):
    settings = {
        "PUBLIC_PORT": str(free_port()),
        "OIDC_ISSUER": issuer.url,
        "OIDC_AUDIENCE": issuer.audience,
        "OIDC_ELIGIBLE_EVERYONE": "true",
        "NOTIFY_DESTINATIONS": json.dumps({"ops": {"type": "slack", "url": f"{issuer.url}/slack"}}),
        "MINIMUM_SCHEDULE_INTERVAL_SECONDS": "60",
        "TEMPORAL_UI_URL": "https://temporal.example.com",
    }
    async with deploy(servers, tmp_path_factory.mktemp("service"), **settings) as deployment:
        yield deployment


@pytest.fixture
def owner(service):
    return service.user()


@pytest.fixture(scope="session")
async def browser():
    expect.set_options(timeout=WAIT_SECONDS * 1000)
    async with running_chromium() as running:
        yield running


@pytest.fixture
def refusals():
    """Chromium logs each refused request as an error. A test that provokes one puts its status here."""
    return set()


@pytest.fixture
async def stranger(browser, service, refusals):
    """A page that has not signed in. The test fails on any console error, CSP violation or alert in it."""
    context = await browser.new_context(
        base_url=f"http://127.0.0.1:{service.env['PUBLIC_PORT']}/console/",
        permissions=["clipboard-read", "clipboard-write"],
        timezone_id="Europe/London",
        locale="en-GB",
    )
    context.set_default_timeout(WAIT_SECONDS * 1000)
    page, problems = await context.new_page(), []
    page.on("console", lambda message: problems.append(message.text) if message.type == "error" else None)
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.on("dialog", lambda dialog: problems.append(f"alert({dialog.message})") or dialog.dismiss())
    yield page
    await context.close()
    assert [each for each in problems if not any(f"status of {status}" in each for status in refusals)] == []


@pytest.fixture
async def page(stranger, issuer, owner):
    issuer.person = {"email": owner.email, "sub": owner.subject}
    await stranger.goto("./")
    await stranger.get_by_role("button", name="Sign in").click()
    await expect(stranger.get_by_role("heading", name="Welcome")).to_be_visible()
    return stranger
