"""The checks. They need only the settings, so they also work where the service cannot start. None changes anything."""

import asyncio
from collections.abc import AsyncIterator
from importlib import import_module

import httpx
from pymongo.errors import PyMongoError
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest

from app.agents.directory import owner_tokens
from app.agents.http import agent_http_client, kind_of, origin
from app.agents.interface import CallError, Owner
from app.definitions.tasks.filters import TaskFilter
from app.definitions.tasks.store import TaskStore
from app.kit.errors import CannotStart, Unavailable
from app.kit.identity.authenticators import main_authenticator, oidc_authenticator
from app.kit.identity.oidc import Issuer
from app.kit.identity.proxies import TrustedProxies, look_up
from app.kit.secrets.vault import Vault
from app.kit.settings import Settings
from app.kit.storage.mongo import open_database
from app.kit.temporal import (
    RPC_TIMEOUT,
    TEMPORAL_OUTAGE,
    check_namespace,
    connect_temporal,
    describe_outage,
    lasting_cause,
)
from app.ops.doctor.agents import named_agents
from app.ops.doctor.results import CheckResult, error, ok, unused, warning
from app.outputs.notifications.destinations import read_destinations
from app.senders.providers import enabled_providers

TIMEOUT_SECONDS = 15
_SAMPLE = "doctor"


async def run_checks(settings: Settings, owner: Owner) -> list[CheckResult]:
    """Tokens are asked for, and agents probed, as `owner`."""
    async with agent_http_client() as http, httpx.AsyncClient() as internet:
        checks = {
            "MongoDB": _mongodb(settings),
            "Temporal": _temporal(settings),
            "KMS": _keys(settings),
            "Sign-in": _issuer(settings, internet),
            "Proxies": _proxies(settings),
            "Keycloak": _keycloak(settings, http, owner),
            "Dynamic Agents": _dynamic_agents(settings, http),
            "Agents": named_agents(settings, http, owner),
            "Webhooks": _providers(settings),
            "Notifications": _destinations(settings),
            "Service Bus": _service_bus(settings),
            "Tracing": _tracing(settings),
        }
        found = await asyncio.gather(*(_run_check(subject, check) for subject, check in checks.items()))
    return [result for results in found for result in results]


async def _run_check(subject: str, check: AsyncIterator[CheckResult]) -> list[CheckResult]:
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            return [result async for result in check]
    except CannotStart as reason:
        return [error(subject, str(reason), "Correct that setting, or start the server that it names.")]
    except ModuleNotFoundError as missing:
        return [error(subject, f"{missing}.", "Install the extra that it needs, such as `azure` or `tracing`.")]
    except TimeoutError:
        return [error(subject, f"No answer in {TIMEOUT_SECONDS} s.", "Check its address, and any firewall.")]


async def _mongodb(settings: Settings) -> AsyncIterator[CheckResult]:
    try:
        async with open_database(settings.model_copy(update={"mongodb_connect_max_attempts": 1})) as database:
            store = TaskStore(database)
            tasks = await store.count()
            refused = sorted(await store.ids(TaskFilter(enabled=True, ack_statuses=["failed"])))
    except PyMongoError as failure:
        yield error("MongoDB", f"It failed ({type(failure).__name__}).", "Read MongoDB's own log.")
        return
    yield ok("MongoDB", f"Tasks in the database {settings.mongodb_database}: {tasks}.")
    if refused:
        detail = f"These failed their check: {', '.join(refused[:10])}{', ...' * (len(refused) > 10)}."
        yield warning("Tasks", detail, "`autonomous tasks show TASK` says why.")


async def _temporal(settings: Settings) -> AsyncIterator[CheckResult]:
    address, queue = settings.temporal_address, settings.temporal_task_queue
    try:
        client = await connect_temporal(settings, lazy=False)
        await check_namespace(client)
        request = DescribeTaskQueueRequest(
            namespace=client.namespace,
            task_queue=TaskQueue(name=queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        pollers = (await client.workflow_service.describe_task_queue(request, timeout=RPC_TIMEOUT)).pollers
    except TEMPORAL_OUTAGE as failure:
        if cause := lasting_cause(failure, settings):
            yield error("Temporal", f"{cause}.", "Correct that setting. This is no outage, so waiting will not help.")
        else:
            yield error("Temporal", describe_outage(failure, settings), "Start it, or correct TEMPORAL_ADDRESS.")
        return
    yield ok("Temporal", f"{address} has the namespace {client.namespace}.")
    if pollers:
        yield ok("Workers", f"Polling the queue {queue} in the last five minutes: {len(pollers)}.")
    else:
        fix = "Start `autonomous worker` with the same TEMPORAL_NAMESPACE and TEMPORAL_TASK_QUEUE."
        yield error("Workers", f"None polls the queue {queue}, so nothing runs.", fix)


async def _keys(settings: Settings) -> AsyncIterator[CheckResult]:
    if not (settings.credential_kms_cmk_id or settings.credential_key_file):
        fix = "Set CREDENTIAL_KMS_CMK_ID, or CREDENTIAL_KEY_FILE where there is no AWS."
        yield warning("KMS", "There is no key, so no webhook task can be created.", fix)
        return
    try:
        # Two vaults, because the one that seals a secret remembers it.
        await Vault.of(settings).open(_SAMPLE, await Vault.of(settings).seal(_SAMPLE, _SAMPLE))
    except Unavailable as reason:
        fix = "Check the region and the AWS credentials, and allow them kms:GenerateDataKey and kms:Decrypt on the key."
        yield error("KMS", str(reason), fix)
    else:
        yield ok("KMS", f"{'The key' if settings.credential_kms_cmk_id else 'A key file'} seals and opens a secret.")


async def _issuer(settings: Settings, http: httpx.AsyncClient) -> AsyncIterator[CheckResult]:
    oidc = oidc_authenticator(settings, http)
    main_authenticator(settings, oidc)
    if not (issuer := settings.oidc_issuer):
        yield ok("Sign-in", f"AUTH_MODE is {settings.auth_mode}.")
        return
    fix = "Set OIDC_ISSUER to exactly the `iss` of your tokens, and check that it can be reached from here."
    try:
        await Issuer(http, issuer).metadata()
    except Unavailable as problem:
        yield error("Sign-in", f"{origin(issuer)}: {problem}", fix)
    else:
        admitted = oidc.eligibility.describe() if oidc else "webhooks' senders only, as no port signs people in"
        yield ok("Sign-in", f"The issuer at {origin(issuer)} answers. Admitted: {admitted}.")


async def _proxies(settings: Settings) -> AsyncIterator[CheckResult]:
    if settings.auth_mode != "proxy":
        return
    proxies, fix = TrustedProxies(settings.trusted_proxies), "Name the CAIPE UI, and nothing else, in TRUSTED_PROXIES."
    trusted = [str(network).removesuffix(f"/{network.max_prefixlen}") for network in proxies.networks]
    for name in proxies.names:
        try:
            addresses = await look_up(name)
        except OSError:
            yield error("Proxies", f"DNS gives no answer for {name}, so its requests are refused.", "Check DNS.")
            continue
        if addresses:
            trusted.append(f"{name} ({', '.join(sorted(map(str, addresses)))})")
        else:
            yield error("Proxies", f"{name} has no address, so its requests are refused.", f"Start the UI. {fix}")
    if any(network.prefixlen == 0 for network in proxies.networks):
        yield warning("Proxies", "Whoever reaches PORT can act as any user.", fix)
    elif trusted:
        yield ok("Proxies", f"Identity headers are trusted only from {', '.join(trusted)}.")
    elif not proxies.names:
        yield warning("Proxies", "Identity headers are trusted from nobody.", fix)


async def _keycloak(settings: Settings, http: httpx.AsyncClient, owner: Owner) -> AsyncIterator[CheckResult]:
    tokens = owner_tokens(settings, http, settings.dynamic_agents_oauth2_audience, settings.dynamic_agents_oauth2_scope)
    if tokens is None:
        yield unused("Keycloak", "DYNAMIC_AGENTS_OAUTH2_TOKEN_URL is not set, so agents get no owner's token.")
    elif not owner.subject:
        yield warning("Keycloak", "The token exchange was not tried, as it needs a user.", "Pass --subject.")
    else:
        try:
            await tokens.token_for(owner)
        except CallError as failure:
            yield error("Keycloak", str(failure), "Check DYNAMIC_AGENTS_OAUTH2_*, and that the client may impersonate.")
        else:
            yield ok("Keycloak", "It gave a token that acts as the user.")


async def _dynamic_agents(settings: Settings, http: httpx.AsyncClient) -> AsyncIterator[CheckResult]:
    subject, fix = "Demo agent" if settings.demo_agent else "Dynamic Agents", "Start it, or correct DYNAMIC_AGENTS_URL."
    if not (url := settings.dynamic_agents_url):
        if settings.agents_file:
            yield unused(subject, "DYNAMIC_AGENTS_URL is not set.")
        else:
            yield error(subject, "There is no agent to run anything.", "Set DYNAMIC_AGENTS_URL or AGENTS_FILE.")
        return
    try:
        reply = await http.get(url, timeout=settings.dynamic_agents_preflight_timeout_seconds)
    except httpx.HTTPError as failure:
        yield error(subject, f"{origin(url)} cannot be reached ({kind_of(failure)}).", fix)
        return
    if reply.is_server_error or reply.is_redirect:
        yield error(subject, f"{origin(url)} answered HTTP {reply.status_code}.", fix)
    else:
        yield ok(subject, f"{origin(url)} answers.")


async def _providers(settings: Settings) -> AsyncIterator[CheckResult]:
    yield ok("Webhooks", f"Providers enabled: {len(enabled_providers(settings))}.")


async def _destinations(settings: Settings) -> AsyncIterator[CheckResult]:
    if read_destinations(settings) or settings.notify_email_domains:
        links = "" if settings.public_url else " Without PUBLIC_URL, messages have no link to the console."
        yield ok("Notifications", f"The settings are valid. Nothing was sent.{links}")


async def _service_bus(settings: Settings) -> AsyncIterator[CheckResult]:
    if settings.service_bus_enabled:
        from app.triggers.events.service_bus import Subscriber

        Subscriber(settings, record=lambda _: asyncio.sleep(0))  # it never listens
        yield ok("Service Bus", "The settings are valid. No connection was tried.")


async def _tracing(settings: Settings) -> AsyncIterator[CheckResult]:
    if settings.otel_exporter_otlp_endpoint:
        import_module("app.runs.tracing.otel")
        yield ok("Tracing", "Its extra is installed. Nothing was sent.")
