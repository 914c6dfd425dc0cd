"""A console session follows what the issuer says of its person."""

import asyncio
import uuid
from types import SimpleNamespace

import httpx
import pytest

from app.kit.clock import now
from tests.support.deployment import deploy


@pytest.fixture(scope="module")
async def deployment(servers, issuer, tmp_path_factory):
    settings = {
        "AUTH_MODE": "oidc",
        "OIDC_ISSUER": issuer.url,
        "OIDC_AUDIENCE": issuer.audience,
        "OIDC_ADMIN_GROUPS": "admins",
        "OIDC_ELIGIBLE_GROUPS": "automators",
    }
    async with deploy(servers, tmp_path_factory.mktemp("sessions"), apis=2, workers=0, **settings) as running:
        # A replica that first looks the issuer up during its outage would not look again for five seconds.
        for url in running.urls:
            (await running.http.post(f"{url}/console/api/sign-in/oidc", headers={"Origin": url})).raise_for_status()
        yield running


@pytest.fixture
async def admin(deployment, issuer):
    """Signed in at the first replica, as the console's page does it."""
    email, url = f"{uuid.uuid4()}@example.com", deployment.urls[0]
    issuer.person = {"email": email, "groups": ["admins"]}

    async def later(path):
        """The replies to requests at all replicas at once, when the session's refresh is due."""
        due = {"refresh_at": now(), "leased_until": now()}
        await deployment.database.autonomous_console_sessions.update_one({"caller.email": email}, {"$set": due})
        return await asyncio.gather(*(browser.get(each + path) for each in deployment.urls * 3))

    async with httpx.AsyncClient(base_url=url, headers={"Origin": url}, timeout=60, trust_env=False) as browser:
        at_issuer = await browser.get((await browser.post("/console/api/sign-in/oidc")).json()["url"])
        callback = dict(httpx.URL(at_issuer.headers["location"]).params)
        signed_in = await browser.post("/console/api/sign-in/callback", json=callback)
        browser.headers["X-Console-Key"] = signed_in.json()["key"]
        yield SimpleNamespace(email=email, later=later)


@pytest.mark.parametrize("account", [{"groups": []}, None], ids=["left the group", "deleted"])
async def test_a_session_ends_once_the_person_has_lost_access(admin, issuer, account):
    issuer.accounts[admin.email] = account
    assert {reply.status_code for reply in await admin.later("/api/v1/tasks")} == {401}


async def test_a_session_follows_the_groups_and_uses_each_refresh_token_once(admin, issuer):
    before = issuer.refreshes
    for group in ("automators", "admins"):
        issuer.accounts[admin.email] = {"groups": [group]}
        replies = await admin.later("/console/api/session")
        assert {reply.json()["user"]["is_admin"] for reply in replies} == {group == "admins"}
    assert issuer.refreshes - before == 2


async def test_neither_the_database_nor_the_log_shows_a_refresh_token(admin, issuer, deployment):
    await admin.later("/console/api/session")
    kept = str(await deployment.database.autonomous_console_sessions.find().to_list()) + deployment.logs()
    assert {token in kept for token in issuer.refresh_tokens} == {False}


async def test_a_session_outlasts_an_outage_of_the_issuer_and_is_checked_afterwards(admin, issuer, monkeypatch):
    issuer.accounts[admin.email] = None
    for down, status in [(True, 200), (False, 401)]:
        monkeypatch.setattr(issuer, "down", down)
        assert {reply.status_code for reply in await admin.later("/api/v1/tasks")} == {status}
