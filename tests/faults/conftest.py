"""These tests break the servers, so they never use ones from the environment."""

import pytest

from app.dev.servers import local_servers
from tests.support.deployment import PROMPT_TIMERS
from tests.support.relay import MongoRelay
from tests.support.tool_agents import running_tool_agents


@pytest.fixture(scope="package")
async def expendable_servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("expendable")
    async with local_servers(folder, dynamic_config=PROMPT_TIMERS, environ={}) as running:
        yield running


@pytest.fixture
async def servers(expendable_servers):
    """Running, whatever the test before did to them."""
    for process in (expendable_servers.mongodb, expendable_servers.temporal):
        if not process.running:
            await process.start()
    return expendable_servers


@pytest.fixture
async def relay(servers):
    async with MongoRelay(servers.mongodb_uri).serving() as serving:
        yield serving


@pytest.fixture
async def tool_agents(tmp_path):
    async with running_tool_agents(tmp_path) as running:
        yield running


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(1, metafunc.config.getoption("--chaos-seeds") + 1))
