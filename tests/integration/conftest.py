import pytest

from app.dev.servers import local_servers
from tests.support.deployment import PROMPT_TIMERS, SHARED_SECRET, deploy, temporal_client
from tests.support.kms import running_kms
from tests.support.named_agents import running_named_agents


@pytest.fixture(scope="session")
async def servers(tmp_path_factory):
    async with local_servers(tmp_path_factory.mktemp("servers"), dynamic_config=PROMPT_TIMERS) as running:
        yield running


@pytest.fixture(scope="session")
async def temporal(servers):
    return await temporal_client(servers.temporal_address)


@pytest.fixture(scope="session")
def kms():
    with running_kms() as environment:
        yield environment


@pytest.fixture(scope="session")
async def named_agents(tmp_path_factory):
    async with running_named_agents(tmp_path_factory.mktemp("agents")) as running:
        yield running


@pytest.fixture(scope="session")
async def service(servers, kms, named_agents, tmp_path_factory):
    """Two API processes and two workers, shared by every test that needs no settings of its own."""
    settings = (
        kms
        | named_agents.settings
        | {
            "WEBHOOK_SECRET": SHARED_SECRET,
            "CHAT_HISTORY_PUBLISH_ENABLED": "true",
            "LOG_LEVEL": "DEBUG",
            "STEP_SCOPES": "repo:read",
            "RECONCILE_INTERVAL_SECONDS": "5",
        }
    )
    async with deploy(servers, tmp_path_factory.mktemp("service"), apis=2, workers=2, **settings) as deployment:
        yield deployment


@pytest.fixture
async def owner(service):
    """Someone new. Their timed tasks are removed afterwards, as they would keep firing."""
    user = service.user()
    yield user
    for task in await user.get("/tasks"):
        if task["trigger"]["type"] in ("cron", "interval"):
            await user.call("DELETE", f"/tasks/{task['id']}")


@pytest.fixture
def admin(service):
    return service.user(admin=True)
