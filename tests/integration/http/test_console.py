"""The console's side of the wire: signing in, sessions, headers, Markdown and its lists."""

import asyncio
import subprocess
import sys
from datetime import timedelta
from html.parser import HTMLParser

import httpx
import pytest

from app.http.console.link import sign_in_link
from app.http.console.views import RUNS_A_CHART
from app.kit.clock import now
from app.kit.ports import free_port
from app.ops.status.task_list import TASKS_A_PAGE
from tests.support import hostile
from tests.support.deployment import deploy
from tests.support.terminal import Terminal
from tests.support.users import task_body

LOCAL_TOKEN = "a-local-token-of-at-least-32-characters"


@pytest.fixture(scope="module")
def issuer(issuer):
    issuer.clients["console"] = "the-client-secret"
    return issuer


@pytest.fixture(scope="module")
async def deployment(servers, tmp_path_factory):
    async with deploy(servers, tmp_path_factory.mktemp("console"), apis=0, workers=0) as running:
        yield running


@pytest.fixture(scope="module")
async def urls(deployment, issuer):
    """`public` has the default, public client, and `oidc` a confidential one. All share one database."""
    oidc = {"OIDC_ISSUER": issuer.url, "OIDC_AUDIENCE": issuer.audience, "OIDC_ADMIN_GROUPS": "admins"}
    everyone = {"OIDC_ELIGIBLE_EVERYONE": "true"}
    client = {"OIDC_CLIENT_ID": "console", "OIDC_CLIENT_SECRET": "the-client-secret"}
    public = free_port()
    apis = await asyncio.gather(
        deployment.add_api(AUTH_MODE="proxy", PUBLIC_PORT=str(public), **oidc, **everyone),
        deployment.add_api(AUTH_MODE="oidc", OIDC_ELIGIBLE_GROUPS="automators", **oidc, **client),
        deployment.add_api(AUTH_MODE="local", LOCAL_TOKEN=LOCAL_TOKEN),
        deployment.add_api(AUTH_MODE="oidc", **oidc, **everyone),
    )
    ports = dict(zip(("proxy", "oidc", "local", "replica"), (api.port for api in apis), strict=True), public=public)
    return {name: f"http://127.0.0.1:{port}" for name, port in ports.items()}


class Visitor(httpx.AsyncClient):
    """Does what the console's page does."""

    def __init__(self, url, issuer):
        super().__init__(base_url=url, headers={"Origin": url}, timeout=60, trust_env=False)
        self.issuer = issuer

    async def visit_issuer(self, **person):
        self.issuer.person = person
        departure = (await self.post("/console/api/sign-in/oidc")).json()
        return dict(httpx.URL((await self.get(departure["url"])).headers["location"]).params)

    async def present(self, way, proof, **options):
        reply = await self.post(f"/console/api/sign-in/{way}", json=proof, **options)
        if reply.is_success:
            self.headers["X-Console-Key"] = reply.json()["key"]
        return reply

    async def sign_in(self, **person):
        return await self.present("callback", await self.visit_issuer(**person))

    async def view(self, path, **params):
        return (await self.get(f"/console/api{path}", params=params)).raise_for_status().json()


@pytest.fixture
async def visit(urls, issuer):
    visitors = []

    def visitor(port="public"):
        visitors.append(Visitor(urls[port], issuer))
        return visitors[-1]

    yield visitor
    await asyncio.gather(*(each.aclose() for each in visitors))


@pytest.fixture
async def person(visit):
    visitor = visit()
    (await visitor.sign_in()).raise_for_status()
    return visitor


def ticket(token=LOCAL_TOKEN, age=timedelta(0)):
    return {"ticket": sign_in_link("", token, now() - age).partition("#ticket=")[2]}


@pytest.mark.parametrize("port", ["public", "oidc"])
async def test_signing_in_at_the_issuer_opens_the_api_as_that_person(visit, port):
    visitor = visit(port)
    assert await visitor.view("/session") == {"method": "oidc", "user": None}
    reply = await visitor.sign_in(email="author@example.com", sub="author", groups=["automators"])
    for cookie in reply.headers.get_list("set-cookie"):
        assert "HttpOnly" in cookie
        assert "SameSite=strict" in cookie
    task = (await visitor.post("/api/v1/tasks", json=task_body())).json()
    assert (task["owner_id"], task["owner_sub"]) == ("author@example.com", "author")


async def test_cookies_are_secure_behind_https(visit):
    headers = {"Origin": "https://agents.example.com", "Sec-Fetch-Site": "same-origin"}
    reply = await visit().post("/console/api/sign-in/oidc", headers=headers)
    assert "Secure" in reply.headers["set-cookie"]
    assert httpx.URL(reply.json()["url"]).params["redirect_uri"] == "https://agents.example.com/console/callback"


@pytest.mark.parametrize(
    ("claims", "status"),
    [({"nonce": "other"}, 401), ({"aud": "other"}, 401), ({"email_verified": False}, 401), ({"groups": []}, 403)],
)
async def test_an_id_token_that_does_not_fit_signs_nobody_in(visit, claims, status):
    visitor = visit("oidc")
    assert (await visitor.sign_in(**{"groups": ["automators"]} | claims)).status_code == status
    assert (await visitor.view("/session"))["user"] is None


async def test_a_code_is_of_no_use_in_another_browser(visit):
    first, second = visit(), visit()
    theirs, ours = await first.visit_issuer(), await second.visit_issuer()
    assert "not begun in this browser" in (await second.present("callback", theirs)).text
    assert "not begun in this browser" in (await visit().present("callback", theirs)).text
    assert "refused the code" in (await second.present("callback", ours | {"code": theirs["code"]})).text


@pytest.mark.parametrize(
    "headers", [{"Origin": "https://example.com"}, {"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "same-site"}]
)
async def test_another_site_can_sign_nobody_in_or_out(visit, person, headers):
    assert (await visit("local").present("link", ticket(), headers=headers)).status_code == 403
    assert (await person.delete("/console/api/session", headers=headers)).status_code == 403


async def test_neither_half_of_a_session_works_alone(visit, person):
    with_cookie, with_key = visit(), visit()
    with_cookie.cookies = person.cookies
    with_key.headers["X-Console-Key"] = person.headers["X-Console-Key"]
    for visitor, headers in ((with_cookie, {}), (with_cookie, {"X-Console-Key": "guess"}), (with_key, {})):
        assert (await visitor.post("/api/v1/tasks", json=task_body(), headers=headers)).status_code == 401
        assert (await visitor.get("/console/api/tasks", headers=headers)).status_code == 401


async def test_a_session_holds_on_every_replica_until_it_is_ended(person, urls, deployment):
    elsewhere = f"{urls['replica']}/api/v1/tasks"
    assert (await person.get(elsewhere)).status_code == 200
    halves = [person.headers["X-Console-Key"], *person.cookies.values()]
    kept = str(await deployment.database.autonomous_console_sessions.find().to_list()) + deployment.logs()
    assert [half for half in halves if half in kept] == []

    cookies = httpx.Cookies(person.cookies)
    await person.delete("/console/api/session")
    person.cookies = cookies
    assert (await person.get(elsewhere)).status_code == 401


async def test_a_session_expires(person, deployment):
    await deployment.database.autonomous_console_sessions.update_many({}, {"$set": {"expires_at": now()}})
    assert (await person.get("/api/v1/tasks")).json() == {"detail": "Your session has ended. Sign in again."}


async def test_the_link_signs_in_only_under_dev_and_only_for_a_day(visit):
    visitor = visit("local")
    for wrong in (ticket("another token"), ticket(age=timedelta(hours=25)), {"ticket": LOCAL_TOKEN}, {"ticket": "é"}):
        assert (await visitor.present("link", wrong)).status_code == 401
    assert (await visit().present("link", ticket())).status_code == 404

    await visitor.present("link", ticket())
    assert (await visitor.view("/session"))["user"]["email"] == "dev@localhost"


async def test_a_session_from_the_link_opens_no_oidc_port(visit, person):
    developer = visit("local")
    await developer.present("link", ticket())
    [name], [cookie] = person.cookies, developer.cookies.values()
    headers = {"Cookie": f"{name}={cookie}", "X-Console-Key": developer.headers["X-Console-Key"]}
    assert (await person.get("/api/v1/tasks", headers=headers)).status_code == 401


async def test_a_port_that_trusts_the_proxy_has_no_console(person, urls):
    for path in ("/console", "/console/tasks"):
        reply = await person.get(urls["proxy"] + path)
        assert (reply.status_code, "PUBLIC_PORT" in reply.text) == (404, True)
    assert (await person.get(f"{urls['proxy']}/api/v1/runs")).status_code == 401


@pytest.mark.parametrize("path", ["/", "/tasks/new", "/assets/main.js", "/assets/logo.svg", "/api/tasks"])
async def test_every_reply_has_a_strict_policy(visit, path):
    headers = (await visit().get(f"/console{path}")).headers
    policy = dict(each.split(" ", 1) for each in headers["content-security-policy"].split("; "))
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert policy["base-uri"] == "'self'"
    assert {sources for name, sources in policy.items() if name.endswith("-src")} == {"'none'", "'self'"}
    assert headers["x-content-type-options"] == "nosniff"


async def test_markdown_keeps_its_formatting_and_nothing_that_acts(person):
    elements = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: elements.append((tag, dict(attributes)))
    parser.feed((await person.post("/console/api/markdown", json={"text": hostile.MARKDOWN})).json()["html"])

    tables = {"table", "thead", "tbody", "tr", "th", "td"}
    assert {tag for tag, _ in elements} == {"h3", "p", "strong", "code", "a", "pre"} | tables
    assert {name for _, attributes in elements for name in attributes} == {"href", "title", "target", "rel", "class"}
    assert all(each["href"].startswith("https://example.com/") for tag, each in elements if tag == "a")


@pytest.mark.parametrize(
    "text",
    [
        "*" * 100_001,
        f"{'[r] ' * 10_000}\n\n[r]: https://example.com/{'a' * 50_000}",
        "|a" * 180 + "|\n" + "|-" * 180 + "|\n" + "x\n" * 360,
    ],
    ids=["long", "swelling", "vast table"],
)
async def test_markdown_that_would_cost_too_much_is_not_rendered(person, text):
    assert (await person.post("/console/api/markdown", json={"text": text})).json() == {"html": None}


async def test_lists_are_bounded_and_hold_only_ones_own(visit, person, deployment):
    busy, admin = visit(), visit()
    await busy.sign_in(email="Busy@example.com")
    await admin.sign_in(email="admin@example.com", groups=["admins"])
    owned = {"owner_id": "busy@example.com"}
    await deployment.database.autonomous_tasks.insert_many(
        task_body(name=f"Job ({number})", dynamic_agent_id=f"agent-{number % 2}", _id=f"job-{number:02}") | owned
        for number in range(TASKS_A_PAGE + 1)
    )
    await deployment.database.autonomous_runs.insert_many(
        {"task_id": "job-00", "status": "success", "started_at": now()} | owned for _ in range(RUNS_A_CHART + 1)
    )

    first, second = [await busy.view("/tasks", page=page) for page in (0, 1)]
    listed = [(row["task"]["dynamic_agent_id"], row["task"]["id"]) for row in first["rows"] + second["rows"]]
    assert listed == sorted(set(listed))
    assert (len(first["rows"]), len(listed), len(first["rows"][0]["runs"])) == (TASKS_A_PAGE, first["total"], 10)
    activity = await busy.view("/activity")
    assert (len(activity["runs"]), activity["complete"]) == (RUNS_A_CHART, False)

    totals = [(await each.view("/tasks", search="JOB (7)", everyone=True))["total"] for each in (busy, admin, person)]
    assert totals == [1, 1, 0]
    assert (await admin.view("/tasks"))["total"] == 0
    assert await person.view("/activity") == {"runs": [], "complete": True}
    assert (await person.get("/console/api/activity", params={"task_id": "job-00"})).status_code == 403

    assert (await person.get("/console/api/tasks/job-00")).status_code == 403
    assert (await person.view("/tasks", shown="job-00/job-01"))["departed"] == []
    assert (await person.view("/overview"))["total"] == 0
    assert (await person.get("/console/api/choices", params={"owner": "busy@example.com"})).status_code == 403


async def test_the_tasks_that_need_attention_are_found_among_two_thousand(visit, deployment):
    visitor, owned = visit(), {"owner_id": "fleet@example.com"}
    await visitor.sign_in(email="Fleet@example.com")
    paused = {"paused": {"cause": "request", "reason": "Paused.", "since": now()}}
    peculiar = {5: {"enabled": False}, 6: {"enabled": False}, 7: paused, 1999: {"last_ack": {"ack_status": "failed"}}}
    await deployment.database.autonomous_tasks.insert_many(
        task_body(name=f"Fleet {number:04}", _id=f"fleet-{number}") | owned | peculiar.get(number, {})
        for number in range(2000)
    )
    failed, succeeded = {"status": "failed", "state": "failed"}, {"status": "success", "state": "success"}
    histories = {  # oldest first
        1: [failed, succeeded],
        2: [succeeded, failed, *[{"status": "skipped", "state": "skipped"}] * 12],
        3: [failed, succeeded | {"trigger": "fallback"}],
        4: [{"status": "failed"}],  # CAIPE's
        5: [failed],
        6: [failed | {"reason": "access_revoked"}],
    }
    await deployment.database.autonomous_runs.insert_many(
        run | owned | {"task_id": f"fleet-{number}", "started_at": now() - timedelta(days=40, minutes=-minute)}
        for number, runs in histories.items()
        for minute, run in enumerate(runs)
    )

    async def listed(**asked):
        return [int(row["id"].removeprefix("fleet-")) for row in (await visitor.view("/tasks", **asked))["rows"]]

    assert await listed(show="failing", sort="name") == [2, 3, 4]
    assert await listed(show="paused", page=3) == [7]
    assert (await listed(sort="attention"))[:7] == [6, 2, 3, 4, 1999, 0, 1]
    assert await listed(search=" fleet   0007 ") == [7]
    summary = await visitor.view("/overview")
    assert (summary["total"], summary["counts"]) == (2000, {"attention": 5, "failing": 3, "paused": 1})
    assert [row["conditions"] for row in summary["rows"]] == [
        ["access_revoked", "disabled"],
        *[["failing"]] * 3,
        ["check_failed"],
        ["paused"],
    ]


def test_a_worker_imports_nothing_of_the_console():
    unwanted = ("app.http.console", "markdown_it")
    script = f"import sys, worker; print([name for name in sys.modules if name.startswith({unwanted})])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


async def test_the_command_line_makes_a_link_from_the_local_token(visit, tmp_path):
    terminal = Terminal(tmp_path, AUTONOMOUS_URL="http://127.0.0.1:8002")
    assert "AUTONOMOUS_TOKEN" in (await terminal("console-link", exits=2)).err
    page, _, made = (await terminal("console-link", AUTONOMOUS_TOKEN=LOCAL_TOKEN)).out.strip().partition("#ticket=")
    assert page == "http://127.0.0.1:8002/console/"
    assert (await visit("local").present("link", {"ticket": made})).status_code == 200
