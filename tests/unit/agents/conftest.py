import pytest

from app.agents.endpoint import Endpoint
from app.agents.http import agent_http_client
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
    async with agent_http_client() as http:
        yield http


@pytest.fixture
async def scripted():
    server = Scripted()
    async with serve(server.app) as server.url:
        yield server


@pytest.fixture
def endpoint_at(http):
    usual = {"http": http, "title": "Agent 'a'", "timeout_seconds": 30, "probe_timeout_seconds": 30}
    return lambda url, **changes: Endpoint(url=url, **usual | changes)
