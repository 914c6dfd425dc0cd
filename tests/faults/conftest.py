"""These tests break the servers, so they never use ones from the environment."""

import pytest

from app.dev.servers import local_servers
from tests.support.deployment import PROMPT_TIMERS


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


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(1, metafunc.config.getoption("--chaos-seeds") + 1))
