import asyncio
import gc
from contextlib import AsyncExitStack

import pytest

from tests.support.deployment import deploy
from tests.support.issuer import issuer_fixture
from tests.support.tool_agents import agents_fixture

issuer = issuer_fixture("module")
agents = agents_fixture("module")


@pytest.fixture
def model(agents):
    """This test's script for the model. A tool that holds its reply does so until it is released, or the test ends."""
    agents.tools.release.clear()
    yield agents.script()
    agents.tools.release.set()
    agents.tools.instead.clear()


@pytest.fixture
def gate():
    """Holds an agent's reply until it is set."""
    event = asyncio.Event()
    yield event
    event.set()


@pytest.fixture
async def launch(servers, tmp_path):
    """Starts a deployment for this test alone."""
    async with AsyncExitStack() as stack:
        yield lambda **options: stack.enter_async_context(deploy(servers, tmp_path, **options))


def pytest_addoption(parser):
    parser.addoption("--chaos-seeds", type=int, default=1, help="how many seeded rounds of chaos to run")
    parser.addoption("--record-histories", metavar="FOLDER", help="save workflow histories there, for the replay test")
    parser.addoption("--fuzz-examples", type=int, help="try each API operation this often, and at its boundaries too")


def pytest_configure():
    gc.set_threshold(50_000)  # the default has imports and property tests spend much of their time collecting


def pytest_collection_modifyitems(config, items):
    """Each parallel job has a shared service, which uses CPU even when idle. So the files that need it go together."""
    if hasattr(config, "workerinput"):
        sharing = {item.path for item in items if "shared_service" in item.fixturenames}
        items.sort(key=lambda item: (item.nodeid.startswith("tests/unit/"), item.path in sharing))


def pytest_collection_finish():
    gc.freeze()  # what the imports made stays for good, and need not be walked by every full collection
