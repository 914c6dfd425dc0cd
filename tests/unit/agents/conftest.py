import os
from unittest.mock import patch

import pytest

from app.agents.endpoint import AgentEndpoint
from app.agents.http import agent_http_client
from app.kit.settings import load_settings
from tests.support.agent import StandInAgent
from tests.support.scripted import Scripted
from tests.support.serving import serve


@pytest.fixture
def stand_in():
    return StandInAgent()


@pytest.fixture
async def url(stand_in):
    async with serve(stand_in.app) as url:
        yield url


@pytest.fixture
async def http():
    with patch.dict(os.environ, SSL_CERT_DIR=os.devnull, SSL_CERT_FILE=""):  # loading the public roots is slow
        client = agent_http_client()
    async with client as http:
        yield http


@pytest.fixture
def settings_with(url):
    """Settings for the stand-in, as Dynamic Agents and as the token exchange."""
    usual = {
        "MONGODB_URI": "m",
        "MONGODB_DATABASE": "d",
        "DYNAMIC_AGENTS_URL": f"{url}/",
        "DYNAMIC_AGENTS_PREFLIGHT_TIMEOUT_SECONDS": "30",
        "DYNAMIC_AGENTS_OAUTH2_TOKEN_URL": f"{url}/token",
        "DYNAMIC_AGENTS_OAUTH2_CLIENT_ID": "runner",
        "DYNAMIC_AGENTS_OAUTH2_CLIENT_SECRET": "the-client-secret",
    }
    return lambda **changes: load_settings(usual | changes)


@pytest.fixture
async def scripted():
    server = Scripted()
    async with serve(server.app) as server.url:
        yield server


@pytest.fixture
def endpoint_at(http):
    usual = {"http": http, "title": "Agent 'a'", "timeout_seconds": 30, "probe_timeout_seconds": 30}
    return lambda url, **changes: AgentEndpoint(url=url, **usual | changes)
