"""People and machines get their tokens from a real OIDC provider, and from a stand-in for GitHub's."""

import asyncio
import json
import stat
from types import SimpleNamespace

import httpx
import pytest
from fastapi import Request

from app.dev.processes import Process
from app.kit.ports import free_port
from tests.support.deployment import command
from tests.support.issuer import StandInIssuer
from tests.support.real_issuer import AUDIENCE, CI_EMAIL, real_issuer
from tests.support.terminal import Terminal

MEMBER = "signed-in-member@example.com"
CREATE = ("tasks", "create", "Report", "--agent", "reporter", "--prompt", "Go.", "--json")
MANIFEST = "tasks: [{key: from-ci, name: From CI, dynamic_agent_id: reporter, prompt: Go., trigger: {type: manual}}]"


def github():
    """It also gives a job its token, with the claims that the job's request token stands for."""
    issuer = StandInIssuer()

    @issuer.app.get("/job")
    async def token_of_job(request: Request, audience: str):
        repository, ref = request.headers["authorization"].removeprefix("Bearer ").split("@")
        return {"value": issuer.token(aud=audience, email=None, sub=f"repo:{ref}", repository=repository, ref=ref)}

    return issuer


@pytest.fixture(scope="module")
async def front(service, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("login"), free_port()
    url = f"http://127.0.0.1:{port}"
    async with real_issuer(folder, {MEMBER: ["login-team"]}) as issuer, github().serving() as actions:
        ours = {"issuer": actions.url, "audience": url, "claims": {"repository": "acme/tasks"}, "groups": ["ci"]}
        main = ours | {"claims": ours["claims"] | {"ref": "main"}}
        settings = issuer.settings(review=ours | {"read_only": True}, deploy=main)
        env = {name: value for name, value in service.env.items() if not name.startswith(("OIDC_", "PUBLIC_"))}
        env |= settings | {"AUTH_MODE": "oidc", "PORT": str(port)}
        async with Process("api", command("api"), log=folder / "api.log", env=env, port=port):
            yield SimpleNamespace(url=url, issuer=issuer, actions=actions)


@pytest.fixture
def cli(front, tmp_path):
    return Terminal(tmp_path, AUTONOMOUS_URL=front.url)


async def test_a_sign_in_is_private_is_refreshed_and_ends_with_logout(front, cli, service):
    assert "autonomous login" in (await cli("tasks", "list", exits=4)).err
    assert (await front.issuer.login(cli, MEMBER)).out == f"Signed in to {front.url} as {MEMBER}.\n"
    [file] = (cli.folder / "home/logins").glob("*.json")
    assert [stat.S_IMODE(each.stat().st_mode) for each in (file, file.parent)] == [0o600, 0o700]
    assert (await service.database.autonomous_memberships.find_one({"_id": MEMBER}))["groups"] == ["login-team"]

    # The same server under another name is another server.
    elsewhere = await cli("tasks", "list", "--url", front.url.replace("127.0.0.1", "localhost"), exits=4)
    assert "no bearer token" in elsewhere.err

    # The issuer ends a sign-in whose refresh token is used twice.
    first = json.loads(file.read_text())
    file.write_text(json.dumps(first | {"token": "expired"}))
    created = await asyncio.gather(*(cli(*CREATE) for _ in range(3)))
    assert [each.json["owner_id"] for each in created] == [MEMBER] * 3
    refreshed = json.loads(file.read_text())
    assert refreshed["refresh_token"] != first["refresh_token"]

    assert (await cli("logout")).err == ""
    assert not file.exists()
    form = {"grant_type": "refresh_token", "client_id": AUDIENCE, "refresh_token": refreshed["refresh_token"]}
    async with httpx.AsyncClient(trust_env=False) as http:
        assert (await http.post(f"{front.issuer.url}/token", data=form)).json()["error"] == "invalid_grant"
    file.write_text(json.dumps(refreshed | {"token": "expired"}))
    assert "Your sign-in has ended" in (await cli("tasks", "list", exits=4)).err


async def test_a_sign_in_that_is_declined_or_not_eligible_keeps_nothing(front, cli):
    declined, outsider = await asyncio.gather(
        front.issuer.login(cli, MEMBER, decline="yes", exits=4), front.issuer.login(cli, "guest@other.test", exits=4)
    )
    assert "access_denied" in declined.err
    assert "OIDC_ELIGIBLE_DOMAINS" in outsider.err
    assert list(cli.folder.rglob("*.json")) == []


async def test_client_credentials_act_as_their_service_account(front, cli):
    ci = front.issuer.ci_environment
    task = (await cli(*CREATE, **ci)).json
    assert (task["owner_id"], task["owner_sub"]) == (CI_EMAIL, "ci")
    assert f"{CI_EMAIL}  create_task  {task['id']}" in (await cli("audit", "--task", task["id"], **ci)).out
    assert "invalid_client" in (await cli(*CREATE, exits=4, **ci | {"AUTONOMOUS_CLIENT_SECRET": "wrong"})).err
    assert "also need AUTONOMOUS_ISSUER" in (await cli(*CREATE, exits=2, **ci | {"AUTONOMOUS_ISSUER": ""})).err


async def test_in_github_actions_a_branch_may_check_and_only_main_may_apply(front, cli):
    def apply(job, *options, exits=0, stdin=MANIFEST):
        given = {"ACTIONS_ID_TOKEN_REQUEST_URL": f"{front.actions.url}/job?v=2", "ACTIONS_ID_TOKEN_REQUEST_TOKEN": job}
        return cli("apply", "-f", "-", *options, stdin=stdin, exits=exits, **given)

    assert "1 to create" in (await apply("acme/tasks@feature", "--check", exits=1)).out
    assert "review may only read" in (await apply("acme/tasks@feature", exits=4)).err
    assert "match no account" in (await apply("acme/other@main", exits=4)).err
    assert "1 created" in (await apply("acme/tasks@main")).out
    await apply("acme/tasks@main", "--check")

    shared = "tasks: [{key: shared, name: Shared, team: ci, agent: a, trigger: {type: manual}, prompt: Go}]"
    await apply("acme/tasks@main", stdin=shared)
    told = await apply("acme/tasks@feature", "--check", exits=1, stdin=shared.replace("Go", "Stop"))
    assert [words in told.out + told.err for words in ("whoever applies this", "makes you")] == [True, False]
