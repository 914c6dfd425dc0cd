"""Signing in at npm's `oidc-provider`, directly and behind a proxy that strips a path prefix."""

import pytest
from playwright.async_api import expect

from app.kit.clock import now
from app.kit.ports import free_port
from tests.support.deployment import deploy
from tests.support.pages import field, fill, press, titled
from tests.support.real_issuer import node
from tests.support.users import GITHUB

PREFIX = "/teams/agents"
SECRET = "a secret: with 100% awkward+characters"


@pytest.fixture(scope="module")
def ports():
    return {name: free_port() for name in ("issuer", "confidential", "public", "proxy")}


@pytest.fixture(scope="module")
def roots(ports):
    """Where people reach the service. The proxy leads to the API that has the confidential client."""
    direct = {name: f"http://127.0.0.1:{ports[name]}" for name in ("confidential", "public")}
    return direct | {"prefixed": f"http://127.0.0.1:{ports['proxy']}{PREFIX}"}


@pytest.fixture(scope="module")
async def service(servers, ports, roots, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real-issuer")
    common = {
        "redirect_uris": [f"{root}/console/callback" for root in roots.values()],
        "grant_types": ["authorization_code", "refresh_token"],
    }
    clients = [
        common | {"client_id": "confidential", "client_secret": SECRET},
        common | {"client_id": "public", "token_endpoint_auth_method": "none"},
    ]
    settings = {
        "OIDC_ISSUER": f"http://127.0.0.1:{ports['issuer']}",
        "OIDC_AUDIENCE": "public",
        "OIDC_ELIGIBLE_DOMAINS": "example.com",
        "PUBLIC_PORT": str(ports["public"]),
    }
    async with (
        node("oidc_provider", folder, port=ports["issuer"], clients=clients),
        node("prefix_proxy", folder, port=ports["proxy"], prefix=PREFIX, target=ports["confidential"]),
        deploy(servers, folder, **settings) as deployment,
    ):
        client = {"OIDC_CLIENT_ID": "confidential", "OIDC_CLIENT_SECRET": SECRET}
        await deployment.add_api(PUBLIC_PORT=str(ports["confidential"]), **client)
        yield deployment


@pytest.fixture
def owner(owner):
    """Tasks belong to an account as well as to an email, and this issuer's account id is the email."""
    owner.subject = owner.headers["X-Authenticated-User-Sub"] = owner.email
    return owner


async def sign_in(page, url, email):
    await page.goto(url)
    await press(page, "Sign in")
    await fill(page, {"Email": email})
    await press(page, "Continue")


@pytest.mark.parametrize("way", ["public", "confidential", "prefixed"])
async def test_signing_in_leads_to_the_page_that_was_asked_for_and_signing_out_ends_it(stranger, roots, owner, way):
    task = await owner.create(name="Nightly report")
    url = f"{roots[way]}/console/tasks/{task.id}?from=mail"
    await sign_in(stranger, url, owner.email)
    await titled(stranger, "Nightly report")
    assert stranger.url == url

    await press(stranger, "Sign out")
    await titled(stranger, "Sign in")
    assert stranger.url == f"{roots[way]}/console/"
    assert [each for each in await stranger.context.cookies() if each["name"].startswith("autonomous")] == []


@pytest.mark.parametrize("way", ["public", "prefixed"])
@pytest.mark.parametrize("issuer_remembers", [True, False], ids=["only here", "at the issuer too"])
async def test_whose_sign_in_expires_comes_back_to_the_same_page_and_what_they_typed(
    stranger, service, roots, owner, refusals, way, issuer_remembers
):
    refusals.add(401)
    url, typed = (
        f"{roots[way]}/console/tasks/new",
        {"Name": "Report", "Agent": "reporter", "Prompt": "Summarise the day."},
    )
    await sign_in(stranger, url, owner.email)
    await fill(stranger, typed)

    async def expire(route):
        sessions = service.database.autonomous_console_sessions
        await sessions.update_many({"caller.email": owner.email}, {"$set": {"expires_at": now()}})
        if not issuer_remembers:
            await stranger.context.clear_cookies()
        await route.continue_()

    await stranger.route("**/api/v1/tasks", expire, times=1)  # just as the form is sent
    await press(stranger, "Create task")
    await titled(stranger, "Sign in")
    await press(stranger, "Sign in")
    if not issuer_remembers:
        await fill(stranger, {"Email": owner.email})
        await press(stranger, "Continue")

    for label, text in typed.items():
        await expect(field(stranger, label)).to_have_value(text)
    assert stranger.url == url
    await press(stranger, "Create task")
    await titled(stranger, "Report")
    assert [task["prompt"] for task in await owner.get("/tasks")] == [typed["Prompt"]]


async def test_a_session_lasts_as_long_as_the_operator_says(stranger, service, roots, owner):
    await sign_in(stranger, f"{roots['public']}/console/", owner.email)
    await titled(stranger, "Welcome")
    session = await service.database.autonomous_console_sessions.find_one({"caller.email": owner.email})
    [cookie] = [each for each in await stranger.context.cookies() if each["name"].startswith("autonomous")]
    for ends in (session["expires_at"].timestamp(), cookie["expires"]):
        assert round((ends - now().timestamp()) / 3600) == 8


@pytest.mark.parametrize("way", ["public", "confidential"])
async def test_a_session_is_refreshed_at_the_issuer_again_and_again(stranger, service, roots, owner, way):
    await sign_in(stranger, f"{roots[way]}/console/", owner.email)
    await titled(stranger, "Welcome")
    sessions, theirs = service.database.autonomous_console_sessions, {"caller.email": owner.email}
    for _ in range(2):
        due = {"refresh_at": now(), "leased_until": now(), "caller.is_admin": True}
        await sessions.update_one(theirs, {"$set": due})
        await stranger.reload()
        await titled(stranger, "Welcome")
        assert not (await sessions.find_one(theirs))["caller"]["is_admin"]


async def test_a_session_does_not_outlive_the_rule_that_admitted_it(stranger, service, roots, owner):
    await sign_in(stranger, f"{roots['public']}/console/", owner.email)
    await titled(stranger, "Welcome")
    key = {"X-Console-Key": await stranger.evaluate("localStorage.getItem('autonomous.key')")}
    stricter = {"PUBLIC_PORT": str(free_port()), "OIDC_ELIGIBLE_DOMAINS": "other.test"}
    await service.add_api(**stricter)

    for root, status in [(roots["confidential"], 200), (f"http://127.0.0.1:{stricter['PUBLIC_PORT']}", 401)]:
        assert (await stranger.request.get(f"{root}/api/v1/tasks", headers=key)).status == status


async def test_installations_at_the_root_and_under_a_prefix_keep_their_own_sessions(stranger, roots, owner):
    await sign_in(stranger, f"{roots['prefixed']}/console/", owner.email)
    await titled(stranger, "Welcome")
    [cookie] = [each for each in await stranger.context.cookies() if each["name"].startswith("autonomous")]
    await stranger.context.add_cookies([cookie | {"path": "/", "value": "that-of-the-one-at-the-root"}])
    await stranger.reload()
    await titled(stranger, "Welcome")


async def test_an_account_of_another_domain_is_told_that_it_may_not(stranger, roots, refusals):
    refusals.add(403)
    await sign_in(stranger, f"{roots['public']}/console/", "guest@other.test")
    await expect(stranger.get_by_role("alert")).to_contain_text("not in OIDC_ELIGIBLE_DOMAINS")


async def test_the_issuers_own_refusal_is_shown(stranger, roots):
    await stranger.goto(f"{roots['public']}/console/")
    await press(stranger, "Sign in")
    await press(stranger, "Decline")
    await expect(stranger.get_by_role("alert")).to_contain_text("The user declined.")


async def test_under_a_prefix_nothing_leaves_it(stranger, roots, owner):
    root, asked = roots["prefixed"], []
    task = await owner.create(GITHUB, name="Reviewer")
    await sign_in(stranger, f"{root}/console", owner.email)
    await titled(stranger, "Overview")
    stranger.on("request", lambda request: asked.append(request.url))

    await press(stranger, "Tasks", "link")
    await press(stranger, "Reviewer", "link")
    await press(stranger, "Setup", "link")
    await expect(field(stranger, "Webhook URL")).to_have_value(f"{root}/api/v1/hooks/{task.id}")
    run = await owner.post(f"/tasks/{task.id}/run")
    await stranger.goto(f"{root}/console/runs/{run['run_id']}")
    await expect(stranger.get_by_text("Success", exact=True).first).to_be_visible()
    asked += await stranger.evaluate("[...document.links].map((each) => each.href)")

    assert [url for url in asked if not url.startswith(f"{root}/")] == []
    cookies = [each for each in await stranger.context.cookies() if each["name"].startswith("autonomous")]
    assert [each["path"] for each in cookies] == [f"{PREFIX}/"]


async def test_under_a_prefix_the_api_reference_calls_the_api(stranger, roots):
    await stranger.goto(f"{roots['prefixed']}/docs#/service/health")
    await stranger.get_by_role("button", name="Try it out").click()
    async with stranger.expect_response(f"{roots['prefixed']}/health") as reply:
        await stranger.get_by_role("button", name="Execute").click()
    assert (await reply.value).ok
