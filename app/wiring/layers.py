"""The layers that the API and a worker both stand on, lowest first. Each is built from those before it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple

import httpx
from temporalio.client import Client

from app.agents.directory import build_agents
from app.agents.http import agent_http_client
from app.agents.prices import Prices
from app.control.audit import AuditTrail
from app.control.tasks.agent_checks import AgentChecks
from app.control.tasks.purge import Purger
from app.control.tasks.sync import TaskSync
from app.control.tasks.writing import TaskWriter
from app.control.temporal.schedules import TaskSchedules
from app.definitions.playbooks.library import Library
from app.definitions.playbooks.store import PlaybookStore
from app.definitions.tasks.schedule_policy import SchedulePolicy
from app.definitions.tasks.store import TaskStore
from app.execution.safeguards.budgets import Budgets
from app.expressions.sandbox import Sandbox
from app.kit.concurrency.background import Background
from app.kit.errors import CannotStart
from app.kit.identity.memberships import Memberships
from app.kit.links import Links
from app.kit.metrics import Metrics
from app.kit.rollout import Rollout
from app.kit.settings import Settings, read_environment
from app.kit.storage.mongo import Database, open_database
from app.outputs.chat import ChatThreads
from app.outputs.notifications.announcer import Announcer
from app.outputs.notifications.destinations import Destinations
from app.outputs.notifications.outbox import Outbox
from app.outputs.webex.threads import WebexThreads
from app.runs.admission.admission import Admission
from app.runs.admission.capacity import Capacity
from app.runs.admission.claims import ClaimStore
from app.runs.comparisons.store import ComparisonStore
from app.runs.comparisons.workflows import ComparisonWorkflows
from app.runs.events import Audience
from app.runs.ledger import Ledger
from app.runs.live.store import OutputStore
from app.runs.preparation import Preparation
from app.runs.signals.signaller import Signaller
from app.runs.signals.task_workflows import TaskWorkflows
from app.runs.storage.store import RunStore
from app.runs.tracing.interface import Tracing
from app.runs.waits import Waits
from app.senders.providers import enabled_providers
from app.triggers.deliveries.log import DeliveryLog
from app.triggers.deliveries.rate_limits import RateLimiter
from app.triggers.schedules import Firer


@dataclass(frozen=True)
class Kit:
    """The connections and tools of one process."""

    settings: Settings
    temporal: Client
    metrics: Metrics
    rollout: Rollout
    database: Database
    agent_http: httpx.AsyncClient
    internet: httpx.AsyncClient  # unlike the agents' client, it honours HTTPS_PROXY
    background: Background
    sandbox: Sandbox


class Definitions:
    def __init__(self, kit: Kit) -> None:
        settings = kit.settings
        self.memberships = Memberships(kit.database, settings)
        self.agents = build_agents(settings, kit.agent_http, read_environment(), self.memberships)
        self.prices = Prices({name: agent.entry for name, agent in self.agents.named.items()})
        self.providers = enabled_providers(settings)
        self.schedule_policy = SchedulePolicy.of(settings)
        self.playbook_store = PlaybookStore(kit.database)
        self.playbooks = Library(self.playbook_store, settings.step_scopes, kit.sandbox, self.agents.tools_of)
        self.tasks = TaskStore(kit.database)


class Runs:
    def __init__(self, kit: Kit, definitions: Definitions) -> None:
        settings, database = kit.settings, kit.database
        self.tracing = _tracing(settings)
        self.store = RunStore(database)
        self.output = OutputStore(database, self.store)
        self.ledger = Ledger(database)
        self.workflows = TaskWorkflows(kit.temporal, settings.temporal_task_queue)
        self.comparisons = ComparisonStore(database)
        self.comparison_workflows = ComparisonWorkflows(kit.temporal, settings.temporal_task_queue, self.comparisons)
        self.signaller = Signaller(self.workflows, self.store, kit.background)

        links = Links(settings.public_url)
        self.preparation = Preparation(definitions.playbooks, self.store.successes, kit.sandbox, links)
        self.claims = ClaimStore(database, settings.trigger_instance_ttl_days)
        self.capacity = Capacity(self.store.queue, definitions.tasks, settings, kit.rollout)
        self.admission = Admission(
            self.store,
            self.claims,
            self.capacity,
            self.signaller,
            self.tracing,
            self.preparation,
            kit.rollout.shadow,
        )

        self.audience = Audience(settings.service_bus_listeners)
        event_retention = timedelta(seconds=settings.event_retention_seconds)
        self.waits = Waits(database, self.store, self.audience, self.signaller, event_retention)


def _tracing(settings: Settings) -> Tracing:
    if not settings.otel_exporter_otlp_endpoint:
        return Tracing()
    try:
        from app.runs.tracing.otel import OtelTracing
    except ModuleNotFoundError:
        raise CannotStart("OTEL_EXPORTER_OTLP_ENDPOINT: tracing needs the extra `autonomous-agents[tracing]`") from None
    return OtelTracing(settings.otel_exporter_otlp_endpoint, settings.otel_service_name)


class Outputs:
    def __init__(self, kit: Kit, definitions: Definitions) -> None:
        settings, database = kit.settings, kit.database
        self.destinations = Destinations(settings, definitions.memberships)
        self.outbox = Outbox(database)
        self.announcer = Announcer(self.outbox, self.destinations, definitions.memberships, kit.sandbox)
        self.chat = ChatThreads(
            database,
            enabled=settings.chat_history_publish_enabled and not kit.rollout.shadow,
            system_email=settings.chat_history_owner_email,
        )
        self.webex_threads = WebexThreads(database, settings.webex_thread_map_ttl_days)


class Triggers:
    def __init__(self, kit: Kit, definitions: Definitions, runs: Runs) -> None:
        settings, database = kit.settings, kit.database
        self.rate_limiter = RateLimiter(database)
        self.log = DeliveryLog(database, settings, kit.metrics, kit.background)
        self.firer = Firer(definitions.schedule_policy, runs.store, runs.admission, settings.run_retention_days)


class Control:
    def __init__(self, kit: Kit, definitions: Definitions, runs: Runs, outputs: Outputs, triggers: Triggers) -> None:
        settings, tasks, chat = kit.settings, definitions.tasks, outputs.chat
        self.audit = AuditTrail(kit.database, settings.audit_retention_days)
        self.task_writer = TaskWriter(tasks, self.audit)
        self.schedules = TaskSchedules(kit.temporal, settings.temporal_task_queue)
        self.agent_checks = AgentChecks(
            tasks, definitions.playbooks, definitions.agents, definitions.prices, chat, kit.rollout, settings
        )
        self.sync = TaskSync(
            tasks=tasks,
            runs=runs.store,
            policy=definitions.schedule_policy,
            workflows=runs.workflows,
            schedules=self.schedules,
            firer=triggers.firer,
            checks=self.agent_checks,
            chat=chat,
            purger=Purger(
                runs.store, runs.output, runs.comparisons, triggers.log, triggers.rate_limiter, chat, kit.background
            ),
            rollout=kit.rollout,
            outbox=outputs.outbox,
            background=kit.background,
        )
        self.budgets = Budgets(
            tasks, runs.store.counts, runs.ledger, self.sync, settings.budget_max_runs_per_day_per_owner
        )


class Layers(NamedTuple):
    kit: Kit
    definitions: Definitions
    runs: Runs
    outputs: Outputs
    triggers: Triggers
    control: Control


@asynccontextmanager
async def open_layers(settings: Settings, temporal: Client, metrics: Metrics) -> AsyncIterator[Layers]:
    async with (
        open_database(settings) as database,
        agent_http_client() as agent_http,
        httpx.AsyncClient() as internet,
        aclosing(Sandbox(settings.trigger_rules_cpu_seconds)) as sandbox,
        aclosing(Background()) as background,
    ):
        kit = Kit(
            settings, temporal, metrics, Rollout.of(settings), database, agent_http, internet, background, sandbox
        )
        definitions = Definitions(kit)
        runs = Runs(kit, definitions)
        outputs = Outputs(kit, definitions)
        triggers = Triggers(kit, definitions, runs)
        control = Control(kit, definitions, runs, outputs, triggers)
        await prepare(definitions, runs, outputs, triggers, control)
        async with aclosing(definitions.agents):
            yield Layers(kit, definitions, runs, outputs, triggers, control)


def parts_of(*layers: object) -> list[Any]:
    return [part for layer in layers for part in vars(layer).values()]


async def prepare(*layers: object) -> None:
    """Creates the indexes that the stores of these layers lack."""
    await asyncio.gather(*(part.prepare() for part in parts_of(*layers) if hasattr(part, "prepare")))
