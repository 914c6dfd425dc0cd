"""Who a request is taken to be from, in each mode and on each port."""

import asyncio

import httpx
import pytest

from app.kit.errors import CannotStart
from app.kit.identity.authenticators import main_authenticator
from app.kit.ports import free_port
from app.kit.settings import Settings
from tests.support.deployment import deploy
from tests.support.users import GITHUB, github_headers, task_body

CLAIMED_ADMIN = {"X-Authenticated-User-Email": "admin@example.com", "X-Authenticated-User-Is-Admin": "TRUE"}
LOCAL_TOKEN = "a-local-token-of-at-least-32-characters"
ISSUER = {"OIDC_ISSUER": "http://127.0.0.1:1", "OIDC_AUDIENCE": "agents"}
ORIGIN = "https://ui.example.com"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture(scope="module")
async def deployment(servers, tmp_path_factory):
    async with deploy(servers, tmp_path_factory.mktemp("identity"), apis=0, workers=0) as running:
        yield running


@pytest.fixture(scope="module")
async def ports(deployment, issuer):
    """A client for each kind of port. All are served from one database."""
    oidc = {
        "OIDC_ISSUER": issuer.url,
        "OIDC_AUDIENCE": issuer.audience,
        "OIDC_GROUPS_CLAIM": "realm_access.roles",
        "OIDC_ADMIN_GROUPS": "admins",
    }
    numbers = {"public": free_port(), "hooks_only": free_port()}
    apis = await asyncio.gather(
        deployment.add_api(AUTH_MODE="oidc", OIDC_ELIGIBLE_GROUPS="automators", CORS_ORIGINS=ORIGIN, **oidc),
        deployment.add_api(AUTH_MODE="proxy", PUBLIC_PORT=str(numbers["public"]), OIDC_ELIGIBLE_EVERYONE="1", **oidc),
        deployment.add_api(AUTH_MODE="proxy", TRUSTED_PROXIES="localhost"),
        deployment.add_api(AUTH_MODE="proxy", TRUSTED_PROXIES="192.0.2.0/24"),
        deployment.add_api(AUTH_MODE="local", PUBLIC_PORT=str(numbers["hooks_only"]), LOCAL_TOKEN=LOCAL_TOKEN),
    )
    names = ("oidc", "proxy", "named_proxy", "distant_proxy", "local")
    numbers |= {name: api.port for name, api in zip(names, apis, strict=True)}
    clients = {
        name: httpx.AsyncClient(base_url=f"http://127.0.0.1:{number}/api/v1", timeout=60, trust_env=False)
        for name, number in numbers.items()
    }
    yield clients
    await asyncio.gather(*(client.aclose() for client in clients.values()))


@pytest.fixture(scope="module")
def signed_in(issuer):
    return lambda role="automators", **claims: bearer(issuer.token(realm_access={"roles": [role]}, **claims))


@pytest.fixture(scope="module")
async def task(ports, signed_in):
    return (await ports["oidc"].post("/tasks", json=task_body(GITHUB), headers=signed_in() | CLAIMED_ADMIN)).json()


async def test_a_task_belongs_to_whom_the_token_names_whatever_the_headers_say(task):
    assert (task["owner_id"], task["owner_sub"]) == ("owner@example.com", "owner-subject")


async def test_groups_decide_who_is_eligible_and_who_is_an_admin(ports, signed_in, task):
    async def status(headers):
        return (await ports["oidc"].get(f"/tasks/{task['id']}", headers=headers)).status_code

    assert await status(signed_in(email="OWNER@example.com")) == 200
    assert await status(signed_in("visitors")) == 403
    assert await status(signed_in(email="other@example.com") | CLAIMED_ADMIN) == 403
    assert await status(signed_in("admins", email="other@example.com")) == 200


@pytest.mark.parametrize(
    "claims", [{"exp": 1}, {"aud": "another"}, {"email": None}, {"email": ["a"]}, {"email_verified": False}], ids=str
)
async def test_a_token_that_proves_no_email_is_refused(ports, signed_in, claims):
    assert (await ports["oidc"].get("/tasks", headers=signed_in(**claims))).status_code == 401


@pytest.mark.parametrize("port", ["oidc", "public", "local"])
@pytest.mark.parametrize(
    "headers",
    [{}, CLAIMED_ADMIN, bearer("wrong"), {"Authorization": b"Bearer \xff"}],
    ids=["nothing", "identity headers", "wrong token", "odd bytes"],
)
async def test_no_port_but_the_proxys_trusts_headers_or_serves_the_cascade(ports, task, port, headers):
    path = f"/tasks/{task['id']}"
    replies = [
        await ports[port].get("/tasks", headers=headers),
        await ports[port].put(path, json=task | {"enabled": False}, headers=headers),
        await ports[port].delete(path, headers=headers),
    ]
    assert [reply.status_code for reply in replies] == [401] * 3


async def test_behind_the_proxy_the_headers_count_and_a_token_does_not(ports, signed_in, task):
    async def status(headers):
        return (await ports["proxy"].get(f"/tasks/{task['id']}", headers=headers)).status_code

    assert await status(CLAIMED_ADMIN) == 200
    assert await status(CLAIMED_ADMIN | {"X-Authenticated-User-Is-Admin": "yes"}) == 403
    assert await status(CLAIMED_ADMIN | {"X-Authenticated-User-Email": ""}) == 401
    assert await status(signed_in()) == 401


@pytest.mark.parametrize("identity", [CLAIMED_ADMIN, {}], ids=["an admin", "the cascade"])
@pytest.mark.parametrize(
    "forwarded", [{}, {"X-Forwarded-For": "192.0.2.1", "Forwarded": "for=192.0.2.1"}], ids=["", "forged"]
)
async def test_a_peer_that_is_not_the_ui_can_do_nothing_whatever_it_says(ports, task, identity, forwarded):
    client, path, headers = ports["distant_proxy"], f"/tasks/{task['id']}", identity | forwarded
    replies = [
        await client.get("/tasks", headers=headers),
        await client.put(path, json=task | {"enabled": False}, headers=headers),
        await client.delete(path, headers=headers),
    ]
    assert [reply.status_code for reply in replies] == [403] * 3
    assert all("127.0.0.1 is not among TRUSTED_PROXIES" in reply.json()["detail"] for reply in replies)
    assert (await ports["proxy"].get(path, headers=CLAIMED_ADMIN)).json()["enabled"]


@pytest.mark.parametrize("port", ["proxy", "named_proxy"])
async def test_the_ui_is_believed_whomever_it_forwards_for(ports, port):
    for identity in (CLAIMED_ADMIN, {}):
        assert (await ports[port].get("/tasks", headers=identity | {"X-Forwarded-For": "192.0.2.1"})).status_code == 200


async def test_doctor_says_whose_headers_are_believed_and_who_may_sign_in(ports):
    async def finding(port, subject):
        findings = (await ports[port].get("/doctor", headers=CLAIMED_ADMIN)).json()
        return next(each["detail"] for each in findings if each["subject"] == subject)

    assert "only from localhost (127.0.0.1" in await finding("named_proxy", "Proxies")
    assert "Admitted: every account." in await finding("proxy", "Sign-in")


async def test_with_an_issuer_the_public_port_serves_signed_in_users(ports, signed_in, task):
    assert (await ports["public"].get(f"/tasks/{task['id']}", headers=signed_in())).json()["id"] == task["id"]


async def test_without_an_issuer_the_public_port_serves_no_api(ports):
    client, headers = ports["hooks_only"], CLAIMED_ADMIN | bearer(LOCAL_TOKEN)
    for path in ("/tasks", "/runs", "/settings", client.base_url.join("/openapi.json"), client.base_url.join("/docs")):
        assert (await client.get(path, headers=headers)).status_code == 404, path
    assert (await client.get(client.base_url.join("/ready"))).status_code == 200


async def test_the_local_token_is_an_admins(ports, task):
    assert (await ports["local"].get(f"/tasks/{task['id']}", headers=bearer(LOCAL_TOKEN))).status_code == 200


async def test_on_every_port_a_webhook_needs_its_signature_and_nothing_else(ports, task):
    for name, client in ports.items():
        headers = github_headers(b"{}", task["webhook_setup"]["secret"])
        assert (await client.post(f"/hooks/{task['id']}", content=b"{}", headers=headers)).status_code == 202, name
        unsigned = await client.post(f"/hooks/{task['id']}", content=b"{}", headers=CLAIMED_ADMIN)
        assert unsigned.status_code == 401, name


async def test_only_named_origins_may_call_from_a_browser(ports):
    async def granted(port, origin):
        asking = {"Origin": origin, "Access-Control-Request-Method": "PUT"}
        return (await ports[port].options("/tasks", headers=asking)).headers.get("Access-Control-Allow-Origin")

    assert await granted("oidc", ORIGIN) == ORIGIN
    assert await granted("oidc", "https://elsewhere.example.com") is None
    assert await granted("proxy", ORIGIN) is None
    refusal = await ports["oidc"].get("/tasks", headers={"Origin": ORIGIN})
    assert (refusal.status_code, refusal.headers["Access-Control-Allow-Credentials"]) == (401, "true")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"AUTH_MODE": ""}, "OIDC_ISSUER.*AUTH_MODE=oidc.*AUTH_MODE=proxy"),
        ({"AUTH_MODE": "local"}, "LOCAL_TOKEN"),
        ({"CORS_ORIGINS": "*"}, "CORS_ORIGINS"),
        (ISSUER | {"AUTH_MODE": "oidc"}, "OIDC_ELIGIBLE_GROUPS, OIDC_ELIGIBLE_DOMAINS or OIDC_ELIGIBLE_EVERYONE"),
        (ISSUER | {"PUBLIC_PORT": "8003", "OIDC_ADMIN_GROUPS": "admins"}, "OIDC_ELIGIBLE_GROUPS"),
    ],
    ids=["no issuer", "no local token", "any origin", "nobody named", "nobody named for the public port"],
)
async def test_an_unsafe_setting_stops_the_start(deployment, settings, cause):
    with pytest.raises(CannotStart, match=f"Cannot start: .*{cause}"):
        await deployment.add_api(**settings)


def test_the_local_token_is_never_offered_beyond_loopback():
    with pytest.raises(CannotStart, match="loopback HOST"):
        main_authenticator(Settings.model_construct(auth_mode="local", local_token=LOCAL_TOKEN, host="0.0.0.0"), None)
