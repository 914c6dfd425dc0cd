import pytest

from app.agents.http import agent_http_client
from tests.support.agent import StandInAgent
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
