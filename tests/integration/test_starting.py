"""A process that cannot start says why in one line."""

import asyncio
import socket

import pytest

from tests.support.deployment import bare_environment, command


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
