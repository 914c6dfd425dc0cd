"""The Compose file, as Docker Compose itself reads it. Needs `docker-compose` on PATH, but no container engine."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from app.agents.agents_file import read_agents_file
from app.kit.identity.authenticators import LocalAuthenticator, main_authenticator
from app.kit.settings import Settings
from tests.support.paths import ROOT

COMPOSE_FILE = ROOT / "docker-compose.temporal.yml"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    copy = shutil.copy(COMPOSE_FILE, tmp_path_factory.mktemp("compose"))  # away from the developer's .env

    def read(**env):
        command = ["docker-compose", "--file", copy, "config", "--format", "json"]
        return subprocess.run(command, env={"PATH": os.environ["PATH"], **env}, capture_output=True, text=True)

    return read


@pytest.fixture(scope="module")
def services(read):
    result = read(LOCAL_TOKEN="t" * 32)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


def test_there_is_no_default_token(read):
    result = read()
    assert result.returncode != 0
    assert "LOCAL_TOKEN" in result.stderr


def test_only_loopback_ports_are_published_and_none_of_a_database(services):
    published = {(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", [])}
    assert published == {("api", "127.0.0.1"), ("temporal", "127.0.0.1"), ("temporal-ui", "127.0.0.1")}


@pytest.mark.parametrize("role", ["api", "worker"])
def test_service_accepts_its_environment_and_knows_every_name(services, role, monkeypatch):
    environment = services[role]["environment"]
    for name, value in environment.items():
        monkeypatch.setenv(name, value)

    settings = Settings(_env_file=None)

    assert {name.lower() for name in environment} <= settings.model_fields_set
    assert main_authenticator(settings, oidc=None) == LocalAuthenticator(environment["LOCAL_TOKEN"])
    assert settings.temporal_address.partition(":")[0] in services
    assert str(settings.credential_key_file) in services["key"]["entrypoint"][-1]


def test_the_agents_file_is_the_demos_unless_one_is_named(read, services):
    [mounted] = services["worker"]["configs"]
    assert mounted["target"] == services["worker"]["environment"]["AGENTS_FILE"]
    default, named = (
        json.loads(read(LOCAL_TOKEN="t" * 32, **env).stdout)["configs"][mounted["source"]]["file"]
        for env in ({}, {"AGENTS_FILE": "/srv/ours.yaml"})
    )
    demo = read_agents_file(ROOT.joinpath(*Path(default).parts[-3:])).agents["demo-tools"]
    assert (demo.url, named) == ("http://demo-agent:8001/v1", "/srv/ours.yaml")


def test_a_worker_has_time_for_the_longest_attempt(services):
    drain = int(services["worker"]["environment"]["WORKER_DRAIN_SECONDS"])
    assert drain >= Settings.model_construct().attempt_timeout_seconds
    assert services["worker"]["stop_grace_period"] == "1h0m30s"


def test_temporal_keeps_its_state_in_postgresql(services):
    temporal, postgresql = services["temporal"]["environment"], services["postgresql"]
    assert (temporal["DB"], temporal["POSTGRES_SEEDS"]) == ("postgres12", "postgresql")
    assert temporal["POSTGRES_PWD"] == postgresql["environment"]["POSTGRES_PASSWORD"]
    assert [volume["type"] for volume in postgresql["volumes"]] == ["volume"]
