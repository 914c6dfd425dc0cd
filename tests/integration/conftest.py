import pytest

from tests.support.deployment import SHARED_SECRET, deploy, temporal_client, throwaway_servers
from tests.support.kms import running_kms
from tests.support.named_agents import running_named_agents


@pytest.fixture(scope="package")
async def servers(tmp_path_factory):
    async with throwaway_servers(tmp_path_factory.mktemp("servers")) as running:
        yield running


@pytest.fixture(scope="package")
async def temporal(servers):
    return await temporal_client(servers.temporal_address)


@pytest.fixture(scope="package")
def kms():
    with running_kms() as environment:
        yield environment


@pytest.fixture(scope="package")
async def named_agents(tmp_path_factory):
    async with running_named_agents(tmp_path_factory.mktemp("agents")) as running:
        yield running


@pytest.fixture(scope="package")
async def shared_service(servers, kms, named_agents, tmp_path_factory):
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


@pytest.fixture(scope="package")
def service(shared_service):
    """A file that needs other settings has a `service` of its own."""
    return shared_service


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
