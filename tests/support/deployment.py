"""The service as an operator runs it: real API and worker processes, with a database and a namespace of their own."""

import asyncio
import os
import sys
import uuid
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta

import httpx
from pymongo import AsyncMongoClient
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError

from app.dev.processes import Process
from app.dev.servers import local_servers
from app.kit.ports import free_port
from app.kit.secrets.keys import create_key_file
from app.kit.temporal import TEMPORAL_OUTAGE
from tests.support.agent import StandInAgent
from tests.support.forking import ForkedProcess
from tests.support.serving import serve
from tests.support.users import User
from tests.support.waiting import eventually

QUICK = {
    "MINIMUM_SCHEDULE_INTERVAL_SECONDS": "1",
    "RECONCILE_INTERVAL_SECONDS": "2",
    "RETRY_BACKOFF_SECONDS": "0.05",
    "LEASE_SECONDS": "4",
    "WORKER_DRAIN_SECONDS": "1",
    "MONGODB_CONNECT_MAX_ATTEMPTS": "20",
}
# For a deployment whose tests never wait for the reconciler. Its passes are most of what an idle one costs.
DEFAULT_RECONCILER = {"RECONCILE_INTERVAL_SECONDS": "10"}
PROMPT_TIMERS = {"history.timerProcessorMaxTimeShift": "50ms"}  # otherwise no timer is shorter than a second
CACHED_ATTRIBUTES = {"system.forceSearchAttributesCacheRefreshOnRead": False}  # as on a production server
SHARED_SECRET = "the-shared-webhook-secret"
INHERITED = ("PATH", "HOME", "TMPDIR", "LANG")
# Parallel jobs are short of CPU, and imports are most of a start. A serial run, as in CI, starts each process afresh.
ServiceProcess = ForkedProcess if "PYTEST_XDIST_WORKER" in os.environ else Process


def bare_environment(**settings):
    return {name: os.environ[name] for name in INHERITED if name in os.environ} | settings


def command(*arguments):
    return [sys.executable, "-P", "-m", *arguments]


class Deployment:
    def __init__(self, folder, env, agent, temporal, database, http):
        self.folder, self.env, self.agent, self.temporal, self.database, self.http = (
            folder,
            env,
            agent,
            temporal,
            database,
            http,
        )
        self.apis, self.workers = [], []

    @property
    def urls(self):
        return [f"http://127.0.0.1:{api.port}" for api in self.apis]

    def user(self, name=None, *, admin=False):
        """By default someone new, so that tests which share the deployment see none of each other's work."""
        return User(self, name or f"owner-{uuid.uuid4().hex[:8]}", admin)

    async def add_api(self, module="api", **settings):
        return await self._add(self.apis, "api", module, "PORT", settings)

    async def add_worker(self, module="worker", **settings):
        return await self._add(self.workers, "worker", module, "METRICS_PORT", settings)

    async def _add(self, processes, role, module, port_setting, settings):
        port, name = free_port(), f"{role}{len(processes)}"
        env = self.env | {port_setting: str(port)} | settings
        process = ServiceProcess(name, command(module), self.folder / f"{name}.log", env, port, grace_seconds=90)
        process.ready_path = "/ready" if role == "worker" else None  # a worker opens its port before it starts
        processes.append(process)
        await process.start()
        return process

    async def restart(self, **settings):
        processes = [*self.apis, *self.workers]
        await asyncio.gather(*(process.stop() for process in processes))
        self.env |= settings
        for process in processes:
            process.env |= settings
        await asyncio.gather(*(process.start() for process in processes))

    def logs(self):
        return "\n".join(log.read_text() for log in sorted(self.folder.glob("*.log")))

    async def reconciled(self):
        """Waits until the reconciler has made a whole pass that began after this call."""
        for _ in range(2):
            await self.database.autonomous_housekeeping.delete_one({"_id": "resync"})
            await eventually(lambda: self.database.autonomous_housekeeping.find_one({"_id": "resync"}), "a resync")


async def temporal_client(address, namespace="default"):
    """Temporal opens its port a moment before it serves."""

    async def connected():
        with suppress(*TEMPORAL_OUTAGE):
            return await Client.connect(address, namespace=namespace)

    return await eventually(connected, "Temporal to serve")


async def new_namespace(address):
    name = f"test-{uuid.uuid4().hex[:8]}"
    client = await temporal_client(address, name)
    request = RegisterNamespaceRequest(namespace=name, workflow_execution_retention_period=timedelta(days=1))
    await client.workflow_service.register_namespace(request)
    return client


@asynccontextmanager
async def throwaway_servers(folder, **options):
    async with local_servers(folder, dynamic_config=PROMPT_TIMERS | CACHED_ATTRIBUTES, **options) as servers:
        yield servers
        # An orderly stop takes seconds, and nobody needs the data.
        await asyncio.gather(*(process.kill() for process in (servers.temporal, servers.mongodb) if process))


@asynccontextmanager
async def deploy(servers, folder, *, apis=1, workers=1, temporal=None, **settings):
    agent = StandInAgent()
    own_namespace = temporal is None
    temporal = temporal or await new_namespace(servers.temporal_address)
    name = f"test-{uuid.uuid4().hex[:8]}"
    folder = folder / name
    folder.mkdir()
    create_key_file(folder / "key")
    async with AsyncExitStack() as stack:
        agent_url = await stack.enter_async_context(serve(agent.app))
        # SecantusDB closes a connection that has been idle for five minutes, and the next write on it would fail.
        mongo = AsyncMongoClient(servers.mongodb_uri, tz_aware=True, maxIdleTimeMS=60_000)
        await stack.enter_async_context(mongo)
        limits = httpx.Limits(max_keepalive_connections=50)
        http = await stack.enter_async_context(httpx.AsyncClient(timeout=60, limits=limits, trust_env=False))
        env = bare_environment(
            HOST="127.0.0.1",
            AUTH_MODE="proxy",
            MONGODB_URI=servers.mongodb_uri,
            MONGODB_DATABASE=name,
            TEMPORAL_ADDRESS=servers.temporal_address,
            TEMPORAL_NAMESPACE=temporal.namespace,
            DYNAMIC_AGENTS_URL=agent_url,
            DYNAMIC_AGENTS_OAUTH2_TOKEN_URL=f"{agent_url}/token",
            DYNAMIC_AGENTS_OAUTH2_CLIENT_ID="scheduler",
            DYNAMIC_AGENTS_OAUTH2_CLIENT_SECRET="scheduler-secret",
            CREDENTIAL_KEY_FILE="" if "CREDENTIAL_KMS_CMK_ID" in settings else str(folder / "key"),
        )
        deployment = Deployment(folder, env | QUICK | settings, agent, temporal, mongo[name], http)
        try:
            await asyncio.gather(
                *(deployment.add_api() for _ in range(apis)), *(deployment.add_worker() for _ in range(workers))
            )
            yield deployment
        finally:
            await asyncio.gather(*(process.kill() for process in [*deployment.apis, *deployment.workers]))
            if own_namespace:  # its Schedules would go on firing, and slow the tests that follow
                async for schedule in await temporal.list_schedules():
                    with suppress(RPCError):
                        await temporal.get_schedule_handle(schedule.id).delete()
