"""The connection to Temporal."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import structlog
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.runtime import Runtime
from temporalio.service import GrpcCompression, RPCError, RPCStatusCode, TLSConfig

from app.kit.errors import CannotStart
from app.kit.settings import Settings, read_environment

log = structlog.get_logger()

REFUSAL_CHECK_SECONDS = 30
RPC_TIMEOUT = timedelta(seconds=10)
TEMPORAL_OUTAGE = (RPCError, RuntimeError)  # the SDK raises the second when it cannot connect

_KEY_REFUSED = (
    "TEMPORAL_API_KEY or TEMPORAL_TLS_CLIENT_CERT_PATH: Temporal refused the credentials for TEMPORAL_NAMESPACE"
)
# When it cannot connect, the SDK gives its cause only as text.
_LASTING_CAUSES = (
    (r"code: (Unauthenticated|PermissionDenied)", _KEY_REFUSED),
    (
        r"InvalidCertificate\(NotValidForName",
        "TEMPORAL_TLS_SERVER_NAME: Temporal's certificate is for another name",
    ),
    (
        r"InvalidCertificate\((\w+)",
        r"TEMPORAL_TLS_SERVER_CA_CERT_PATH: Temporal's certificate is not trusted (\1)",
    ),
    (
        r"(?:fatal alert: |AlertReceived\()(\w*Certificate\w*|UnknownCA|AccessDenied|DecryptError)",
        r"TEMPORAL_TLS_CLIENT_CERT_PATH: Temporal wants a client certificate that it trusts (\1)",
    ),
    (
        r"KeyMismatch|PrivateKeyParseError|CertificateParseError",
        "TEMPORAL_TLS_CLIENT_CERT_PATH and TEMPORAL_TLS_CLIENT_KEY_PATH: give a certificate and its key, in PEM",
    ),
    (
        r"InvalidContentType",
        "TEMPORAL_TLS: the server at TEMPORAL_ADDRESS has no TLS, which an API key turns on unless this is false",
    ),
)


async def connect_temporal(settings: Settings, *, lazy: bool, runtime: Runtime | None = None) -> Client:
    """TLS and the API key come from the TEMPORAL_* variables that Temporal's own tools read."""
    try:
        options = ClientConfig.load_client_connect_config(disable_file=True, override_env_vars=read_environment())
    except (OSError, RuntimeError, ValueError) as error:
        raise CannotStart(f"TEMPORAL_TLS_* or TEMPORAL_API_KEY: {error}") from None
    if isinstance(tls := options.get("tls"), TLSConfig) and bool(tls.client_cert) != bool(tls.client_private_key):
        raise CannotStart("TEMPORAL_TLS_CLIENT_CERT_PATH and TEMPORAL_TLS_CLIENT_KEY_PATH: set both or neither")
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
            log.warning(
                "waiting_for_temporal",
                TEMPORAL_ADDRESS=settings.temporal_address,
                cause=describe_outage(error, settings),
            )
            await asyncio.sleep(1)


async def report_refusals(client: Client, settings: Settings) -> None:
    """For the API, which must go on accepting deliveries whatever Temporal says."""
    while True:
        try:
            await check_namespace(client)
        except TEMPORAL_OUTAGE as error:
            if cause := lasting_cause(error, settings):
                log.error("temporal_refused", cause=cause)
        await asyncio.sleep(REFUSAL_CHECK_SECONDS)


def refuse_if_lasting(error: Exception, settings: Settings) -> None:
    if cause := lasting_cause(error, settings):
        raise CannotStart(cause) from None


def lasting_cause(error: Exception, settings: Settings) -> str | None:
    """The setting to blame, for a failure that waiting will not mend."""
    status = error.status if isinstance(error, RPCError) else None
    if status == RPCStatusCode.NOT_FOUND:
        return f"TEMPORAL_NAMESPACE: there is no namespace {settings.temporal_namespace!r}"
    if status in (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED):
        return _KEY_REFUSED
    for pattern, cause in _LASTING_CAUSES:
        if found := re.search(pattern, str(error)):
            return found.expand(cause)
    return None


def describe_outage(error: Exception, settings: Settings) -> str:
    """A server that wants other TLS settings may just hang up, but so does a load balancer with nothing behind it."""
    if re.search(r"call error after connection.*Transport|tls handshake eof", str(error)):
        return f"{settings.temporal_address} hangs up. If Temporal is running, check TEMPORAL_TLS and the certificate."
    return f"No answer at {settings.temporal_address}."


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
