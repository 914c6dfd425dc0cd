"""A process that cannot start says why in one line."""

import asyncio
import socket

import pytest
from temporalio.service import RPCStatusCode

from app.kit.errors import CannotStart
from app.kit.settings import load_settings
from app.kit.temporal import connect_when_up
from tests.support.deployment import bare_environment, command
from tests.support.temporal_gate import Authority, Refuser, behind_tls
from tests.support.users import task_body
from tests.support.waiting import WAIT_SECONDS


async def last_words(module, env, cwd):
    child = await asyncio.create_subprocess_exec(*command(module), env=env, cwd=cwd, stderr=asyncio.subprocess.PIPE)
    _, errors = await child.communicate()
    assert child.returncode == 1
    [line] = errors.decode().splitlines()
    return line


@pytest.mark.parametrize(
    ("module", "settings", "named"),
    [
        ("api", {"AUTH_MODE": ""}, ["OIDC_ISSUER", "AUTH_MODE=oidc", "AUTH_MODE=proxy"]),
        ("api", {"MONGODB_URI": "mongodb://user:hunter2@127.0.0.1:99999"}, ["MONGODB_URI"]),
        ("api", {"ENABLED_WEBHOOK_PROVIDERS": '["gitgub"]'}, ["ENABLED_WEBHOOK_PROVIDERS", "gitgub"]),
        (
            "api",
            {"NOTIFY_DESTINATIONS": '{"ops": {"type": "slack", "url": "hunter2"}}'},
            ["NOTIFY_DESTINATIONS", "ops"],
        ),
        ("worker", {"TEMPORAL_NAMESPACE": "absent"}, ["TEMPORAL_NAMESPACE"]),
        ("worker", {"WEBHOOK_MAX_CONCURRENT_GLOBAL": "0"}, ["WEBHOOK_MAX_CONCURRENT_GLOBAL"]),
    ],
)
async def test_a_wrong_setting_is_named(service, tmp_path, module, settings, named):
    line = await last_words(module, bare_environment(**service.env | settings), tmp_path)
    assert [name for name in named if name not in line] == []
    assert "hunter2" not in line


async def test_a_port_that_is_taken_is_named(service, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        line = await last_words("api", service.env | {"PORT": str(taken.getsockname()[1])}, tmp_path)
    assert "PORT" in line
    assert "in use" in line


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "authority")


@pytest.fixture
def dotenv(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda settings: (tmp_path / ".env").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))


def reaching(address):
    return load_settings({"MONGODB_URI": "unused", "MONGODB_DATABASE": "unused", "TEMPORAL_ADDRESS": address})


async def refusal_at(address):
    with pytest.raises(CannotStart) as refusal:
        await asyncio.wait_for(connect_when_up(reaching(address), None), WAIT_SECONDS)
    return str(refusal.value)


async def test_temporal_is_reached_by_mutual_tls_as_dotenv_says(servers, temporal, authority, dotenv):
    dotenv(authority.settings | authority.client)
    async with behind_tls(servers.temporal_address, authority.server_context(mutual=True)) as address:
        client = await asyncio.wait_for(connect_when_up(reaching(address), None), WAIT_SECONDS)
        assert (await client.count_workflows("WorkflowId = 'absent'")).count == 0


@pytest.mark.parametrize("greets", [False, True], ids=["on connecting", "at the first call"])
@pytest.mark.parametrize("status", [RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED], ids=repr)
async def test_a_refused_key_is_no_outage(authority, dotenv, status, greets):
    dotenv(authority.settings | {"TEMPORAL_API_KEY": "hunter2"})
    with Refuser(authority.server_context(), status, greets=greets) as gate:
        line = await refusal_at(gate.address)
    assert gate.presented == {"Bearer hunter2"}
    assert "TEMPORAL_API_KEY" in line
    assert "hunter2" not in line


async def test_a_refused_certificate_is_no_outage(authority, dotenv, tmp_path):
    other = Authority(tmp_path / "other")
    key = "TEMPORAL_TLS_CLIENT_KEY_PATH"
    mistakes = [
        (other.settings, "SERVER_CA_CERT_PATH: Temporal's certificate is not trusted (UnknownIssuer)"),
        ({"TEMPORAL_TLS_SERVER_NAME": "other.example.com"}, "SERVER_NAME: Temporal's certificate is for another name"),
        ({}, "CLIENT_CERT_PATH: Temporal wants a client certificate"),
        (other.client, "CLIENT_CERT_PATH: Temporal wants a client certificate"),
        (authority.client | {key: other.client[key]}, "a certificate and its key"),
        (authority.client | {key: ""}, "set both or neither"),
        (authority.client | {key: "absent.key"}, "absent.key"),
    ]
    with Refuser(authority.server_context(mutual=True)) as gate:
        for settings, cause in mistakes:
            dotenv(authority.settings | settings)
            assert cause in await refusal_at(gate.address)


async def test_a_key_is_never_sent_in_plain_text_unasked(servers, temporal, dotenv):
    dotenv({"TEMPORAL_API_KEY": "hunter2"})
    assert "has no TLS" in await refusal_at(servers.temporal_address)


async def test_an_api_whose_key_is_refused_says_so_and_still_accepts_work(launch, authority, dotenv):
    dotenv(authority.settings | {"TEMPORAL_API_KEY": "hunter2"})
    with Refuser(authority.server_context()) as gate:
        deployment = await launch(workers=0, TEMPORAL_ADDRESS=gate.address)
        admin = deployment.user(admin=True)
        task = await admin.post("/tasks", task_body())
        assert (await admin.post(f"/tasks/{task['id']}/run"))["run_id"]
        [finding] = [each for each in await admin.get("/doctor") if each["subject"] == "Temporal"]
    assert "Temporal refused the credentials" in finding["detail"]
    assert "temporal_refused" in deployment.logs()
    assert "hunter2" not in deployment.logs()
