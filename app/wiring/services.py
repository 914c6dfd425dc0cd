"""The parts that the API and the worker both need, built from the settings and wired together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from datetime import timedelta

import httpx
from temporalio.client import Client

from app.agents.http import agent_http_client
from app.agents.wiring import build_agents
from app.control.audit import AuditTrail
from app.control.runs.hand_over import HandOver
from app.control.runs.steering import RunControl
from app.control.tasks.agent_checks import PASSES_PER_RECHECK, AgentChecks
from app.control.tasks.editing import TaskEditor
from app.control.tasks.purge import Purger
from app.control.tasks.rotation import Rotation
from app.control.tasks.sync import TaskSync
from app.control.temporal.schedules import TaskSchedules
from app.definitions.playbooks.library import Library
from app.definitions.playbooks.store import PlaybookStore
from app.definitions.tasks.preflight import Preflight
from app.definitions.tasks.schedule_policy import SchedulePolicy
from app.definitions.tasks.store import TaskStore
from app.execution.heartbeats import Heartbeats
from app.execution.safeguards.budgets import Budgets
from app.kit.concurrency.background import Background
from app.kit.errors import CannotStart
from app.kit.idempotency import IdempotencyKeys
from app.kit.metrics import Metrics
from app.kit.rollout import Rollout
from app.kit.secrets.vault import Vault
from app.kit.settings import Settings, read_environment, reveal
from app.kit.storage.mongo import Database, open_database
from app.ops.diagnostics.progress import Progress
from app.ops.diagnostics.stuck import StuckTasks
from app.ops.diagnostics.task_count import TaskCount
from app.ops.diagnostics.workspace import Diagnostics
from app.ops.reports.reporter import Reporter
from app.ops.templates.readiness import Templates
from app.outputs.chat.threads import ChatThreads
from app.outputs.notifications.destinations import Destinations
from app.outputs.notifications.outbox import Outbox
from app.outputs.webex.bot import WebexBot
from app.outputs.webex.threads import WebexThreads
from app.runs.admission.admission import Admission
from app.runs.admission.capacity import Capacity, PendingLimits
from app.runs.admission.claims import ClaimStore
from app.runs.admission.shadow import Rehearsal
from app.runs.events.models import Audience
from app.runs.events.waits import Waits
from app.runs.live.feeds import Feeds
from app.runs.live.store import OutputStore
from app.runs.signals.signaller import Signaller
from app.runs.signals.task_workflows import TaskWorkflows
from app.runs.storage.history import History
from app.runs.storage.retention import Retention
from app.runs.storage.store import RunStore
from app.runs.tracing.interface import Tracing
from app.senders.providers import GITHUB
from app.triggers.deliveries.gateway import Gateway
from app.triggers.deliveries.history import Deliveries
from app.triggers.deliveries.log import DeliveryLog, LogLimits
from app.triggers.deliveries.rates import Rates
from app.triggers.deliveries.replay import Replayer
from app.triggers.events.backlog import Backlog
from app.triggers.events.intake import Intake
from app.triggers.rules.sandbox import Sandbox
from app.triggers.rules.screening import Screening
from app.triggers.schedules.firing import Firer
from app.triggers.webhooks.follow_ups import FollowUps
from app.triggers.webhooks.hooks import Hooks
from app.triggers.webhooks.receiver import Receiver
from app.triggers.webhooks.testing import Rehearser
from app.triggers.webhooks.webex_replies import WebexReplies
from app.triggers.webhooks.wiring import enabled_providers, sender_credentials


class Services:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        temporal: Client,
        http: httpx.AsyncClient,
        internet: httpx.AsyncClient,
        metrics: Metrics,
        background: Background,
    ) -> None:
        self.settings = settings
        self.database = database
        self.temporal = temporal
        self.internet = internet  # unlike the agents' client, it honours HTTPS_PROXY
        self.background = background
        self.metrics = metrics
        self.tracing = _tracing(settings)
        self.rollout = Rollout.of(settings)
        self.audit = AuditTrail(database, settings.audit_retention_days)
        self.idempotency_keys = IdempotencyKeys(database)
        self.destinations = Destinations.of(settings)
        self.outbox = Outbox(database)
        self.closing = asyncio.Event()  # ends the replies that would otherwise stream on

        self.agent = build_agents(settings, http, read_environment())
        self.providers = enabled_providers(settings)
        self.vault = Vault.of(settings)
        self.schedules = SchedulePolicy.of(settings)
        self.chat = ChatThreads(
            database,
            enabled=settings.chat_history_publish_enabled and not self.rollout.shadow,
            system_email=settings.chat_history_owner_email,
        )

        self.playbooks = Library(PlaybookStore(database), settings.step_scopes)
        self.tasks = TaskStore(database)
        self.sandbox = Sandbox(settings.trigger_rules_cpu_seconds)
        screening = Screening(self.sandbox)
        credentials = sender_credentials(settings, self.vault, internet)
        self.editor = TaskEditor(
            self.tasks,
            self.destinations,
            self.vault,
            self.providers,
            self.schedules,
            self.playbooks,
            screening,
            credentials,
        )
        self.task_count = TaskCount(database)
        self.templates = Templates(self.agent, self.rollout)
        self._claims = ClaimStore(database, settings.trigger_instance_ttl_days)
        capacity = Capacity(database, PendingLimits.of(settings))
        self.deliveries = Deliveries(database, self._claims, timedelta(settings.delivery_log_ttl_days))
        stuck = StuckTasks(database, capacity, settings.reconcile_interval_seconds, self.deliveries)
        self.progress = Progress(database, self.rollout, stuck)
        self.heartbeats = Heartbeats(database, temporal, settings.reconcile_interval_seconds)
        self.diagnostics = Diagnostics(database, self.progress, self.heartbeats, self.rollout, self.templates)
        self.reporter = Reporter(settings.report_font_file, self.metrics)

        workflows = TaskWorkflows(temporal, settings.temporal_task_queue)
        self.runs = RunStore(database)
        self.output = OutputStore(database)
        self.feeds = Feeds(self.runs, self.output, background)
        self.retention = Retention(database, self.runs, settings.payload_retention_days, settings.run_retention_days)
        self.history = History(database)
        self.hand_over = HandOver(database, self.playbooks.store)
        signaller = Signaller(workflows, self.runs, background)
        rehearsal = Rehearsal(self.playbooks) if self.rollout.shadow else None
        self.admission = Admission(self.runs, self._claims, capacity, signaller, self.tracing, rehearsal)
        self.control = RunControl(self.tasks, self.runs, self.admission, signaller, self.playbooks, self.hand_over)
        log_limits = LogLimits(
            timedelta(settings.delivery_log_ttl_days),
            settings.delivery_log_max_entries,
            settings.delivery_log_max_bytes,
        )
        self.gateway = Gateway(
            screening, Rates(database), self.admission, DeliveryLog(database, log_limits, metrics, background), metrics
        )
        self.firer = Firer(self.schedules, self.runs, self.admission, settings.run_retention_days)
        audience = Audience(settings.service_bus_listeners)
        self.waits = Waits(database, audience, signaller.wake, timedelta(seconds=settings.event_retention_seconds))
        self.events = Intake(self.tasks, self.gateway, self.waits, Backlog(database), audience)
        preflight = Preflight(self.agent, self.playbooks, settings.dynamic_agents_system_email)
        recheck_every = timedelta(seconds=PASSES_PER_RECHECK * settings.reconcile_interval_seconds)
        self.sync = TaskSync(
            tasks=self.tasks,
            hand_over=self.hand_over,
            policy=self.schedules,
            workflows=workflows,
            schedules=TaskSchedules(temporal, settings.temporal_task_queue),
            firer=self.firer,
            checks=AgentChecks(self.tasks, preflight, self.chat, self.rollout, recheck_every),
            chat=self.chat,
            purger=Purger(self.runs, self.output, self.gateway.log, self.gateway.rates, self.chat, background),
            rollout=self.rollout,
            outbox=self.outbox,
            background=background,
        )
        self.budgets = Budgets(database, self.sync, settings.budget_max_runs_per_day_per_owner)

        self.hooks = Hooks(self.tasks, self.providers, self.gateway.log)
        self.receiver = Receiver(credentials, self.gateway, settings.webhook_max_payload_bytes)
        bridge = GITHUB.with_replay_window(settings.webhook_replay_window_seconds)
        self.follow_ups = FollowUps(self.runs, self.admission, bridge, credentials.shared_secret)
        self.replayer = Replayer(self.deliveries, self.gateway)
        self.rehearser = Rehearser(self.receiver, self.providers, self.playbooks)
        self.rotation = Rotation(self.tasks, credentials, self.providers)
        bot_token = reveal(settings.webex_bot_token)
        self.webex = WebexReplies(
            bot=WebexBot(internet, bot_token, settings) if bot_token and not self.rollout.shadow else None,
            threads=WebexThreads(database, settings.webex_thread_map_ttl_days),
            hooks=self.hooks,
            follow_ups=self.follow_ups,
        )

    async def prepare(self) -> None:
        """Creates the indexes that are missing."""
        definitions = (self.tasks, self.playbooks.store)
        triggers = (self.gateway.log, self.gateway.rates, self.deliveries, self.waits, self.events.backlog)
        runs = (self._claims, self.runs, self.output, self.retention)
        records = (self.chat, self.webex.threads, self.outbox, self.audit, self.heartbeats, self.idempotency_keys)
        await asyncio.gather(*(store.prepare() for store in (*definitions, *triggers, *runs, *records)))


@asynccontextmanager
async def open_services(settings: Settings, temporal: Client, metrics: Metrics) -> AsyncIterator[Services]:
    async with (
        open_database(settings) as database,
        agent_http_client() as http,
        httpx.AsyncClient() as internet,
        aclosing(Background()) as background,
    ):
        services = Services(settings, database, temporal, http, internet, metrics, background)
        await services.prepare()
        async with aclosing(services.sandbox), aclosing(services.receiver):
            yield services


def _tracing(settings: Settings) -> Tracing:
    if not settings.otel_exporter_otlp_endpoint:
        return Tracing()
    try:
        from app.runs.tracing.otel import OtelTracing
    except ModuleNotFoundError:
        raise CannotStart("OTEL_EXPORTER_OTLP_ENDPOINT: tracing needs the extra `autonomous-agents[tracing]`") from None
    return OtelTracing(settings.otel_exporter_otlp_endpoint, settings.otel_service_name)
