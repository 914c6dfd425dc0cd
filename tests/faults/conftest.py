"""These tests break the servers, so they never use ones from the environment."""

import pytest

from tests.support.deployment import throwaway_servers
from tests.support.relay import MongoRelay
from tests.support.tool_agents import running_tool_agents


@pytest.fixture(scope="package")
async def expendable_servers(tmp_path_factory):
    async with throwaway_servers(tmp_path_factory.mktemp("expendable"), environ={}) as running:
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
