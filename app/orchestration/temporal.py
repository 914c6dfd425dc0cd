"""The connection to Temporal."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import structlog
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.runtime import Runtime
from temporalio.service import GrpcCompression, RPCError, RPCStatusCode

from app.errors import CannotStart
from app.settings import Settings

log = structlog.get_logger()

RPC_TIMEOUT = timedelta(seconds=10)
TEMPORAL_OUTAGE = (RPCError, RuntimeError)  # the SDK raises the second when it cannot connect


async def connect_temporal(settings: Settings, *, lazy: bool, runtime: Runtime | None = None) -> Client:
    """TLS and the API key come from the TEMPORAL_* variables that Temporal's own tools read."""
    try:
        options = ClientConfig.load_client_connect_config(disable_file=True)
    except (OSError, RuntimeError, ValueError) as error:
        raise CannotStart(f"TEMPORAL_TLS_* or TEMPORAL_API_KEY: {error}") from None
    options["target_host"] = settings.temporal_address
    options["namespace"] = settings.temporal_namespace
    # Our messages are a few ids, so compressing them would only cost time.
    return await Client.connect(**options, lazy=lazy, runtime=runtime, grpc_compression=GrpcCompression.NONE)


async def connect_when_up(settings: Settings, runtime: Runtime | None) -> Client:
    """Waits for a server that is still starting, but not for a namespace or a credential that is wrong."""
    while True:
        try:
            client = await connect_temporal(settings, lazy=False, runtime=runtime)
            await check_namespace(client)
            return client
        except TEMPORAL_OUTAGE as error:
            refuse_if_lasting(error, settings)
            log.warning("waiting_for_temporal", TEMPORAL_ADDRESS=settings.temporal_address)
            await asyncio.sleep(1)


def refuse_if_lasting(error: Exception, settings: Settings) -> None:
    """Raises for a failure that waiting will not mend."""
    status = error.status if isinstance(error, RPCError) else None
    if status == RPCStatusCode.NOT_FOUND:
        raise CannotStart(f"TEMPORAL_NAMESPACE: there is no namespace {settings.temporal_namespace!r}") from None
    if status in (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED):
        raise CannotStart("TEMPORAL_API_KEY or TEMPORAL_TLS_*: Temporal refused the credentials") from None


async def check_namespace(client: Client) -> None:
    request = DescribeNamespaceRequest(namespace=client.namespace)
    await client.workflow_service.describe_namespace(request, timeout=timedelta(seconds=2))


@contextmanager
def unless_missing() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
