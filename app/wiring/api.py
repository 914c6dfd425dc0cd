"""The layers that only the API has, and the application that serves them."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from datetime import timedelta

from fastapi import APIRouter
from starlette.types import ASGIApp

from app.control.approvals import Requests
from app.control.comparisons import Comparisons
from app.control.playbooks import PlaybookEditor
from app.control.replay import Replayer
from app.control.runs import RunControl
from app.control.tasks.editing import TaskEditor
from app.control.tasks.secrets import WebhookSecrets
from app.control.tasks.steering import TaskControl
from app.control.tasks.validation import TaskValidator
from app.definitions.tasks.dependents import Dependents
from app.execution.heartbeats import Heartbeats
from app.http.application import create_application
from app.http.console.application import add_console
from app.http.dependencies import Parts, Providers
from app.http.routes.tasks import TaskViews
from app.http.serving import Stopping
from app.kit.errors import CannotStart
from app.kit.idempotency import IdempotencyKeys
from app.kit.identity.authenticators import Authenticator
from app.kit.secrets.vault import Vault
from app.kit.settings import reveal
from app.kit.storage.housekeeping import Housekeeping
from app.kit.temporal import report_refusals
from app.ops.diagnostics.gauges import Gauges, TaskCount
from app.ops.diagnostics.monitor import Monitor
from app.ops.diagnostics.stuck import StuckTasks
from app.ops.diagnostics.workspace import Diagnostics
from app.ops.manifests.service import Manifests
from app.ops.reports.reporter import Reporter
from app.ops.status.conditions import TaskConditions
from app.ops.status.runs import RunStatus
from app.ops.status.task_list import TaskList
from app.ops.status.usage import UsageReports
from app.ops.templates.catalog import Templates
from app.outputs.webex.bot import WebexBot
from app.runs.live.feeds import Feeds
from app.runs.storage.history import History
from app.runs.storage.reruns import PastRuns
from app.senders.providers import BRIDGE
from app.triggers.deliveries.backlog import DRAIN_SECONDS, Backlog
from app.triggers.deliveries.history import DeliveryHistory
from app.triggers.deliveries.pipeline import DeliveryPipeline
from app.triggers.dry_run import DryRunner
from app.triggers.events.router import EventRouter
from app.triggers.rules.loop_guard import LoopGuard
from app.triggers.rules.trigger_rules import TriggerRules
from app.triggers.webhooks.buffer import DeliveryBuffer
from app.triggers.webhooks.credentials import Credentials
from app.triggers.webhooks.endpoints import Endpoints
from app.triggers.webhooks.follow_ups import FollowUps, WebexReplies
from app.triggers.webhooks.receiver import Receiver
from app.wiring.layers import Kit, Layers, parts_of, prepare


class Ingress:
    """What takes deliveries in."""

    def __init__(self, layers: Layers) -> None:
        kit, definitions, runs, outputs, triggers, _ = layers
        settings, database, tasks = kit.settings, kit.database, definitions.tasks
        self.vault = Vault.of(settings)
        self.credentials = credentials = Credentials.of(settings, self.vault, kit.internet)
        self.rules = TriggerRules(kit.sandbox, definitions.providers, LoopGuard(definitions.agents.acts_as))
        self.pipeline = pipeline = DeliveryPipeline(self.rules, triggers.rate_limiter, runs.admission, triggers.log)
        self.deliveries = DeliveryHistory(triggers.log, runs.store, runs.claims)
        self.backlog = Backlog(database, tasks, pipeline, triggers.log, runs.audience)
        self.events = EventRouter(tasks, pipeline, self.backlog, triggers.log, runs.waits, runs.audience)

        endpoints = Endpoints(tasks, definitions.providers, triggers.log, settings.webhook_max_payload_bytes)
        self.buffer = buffer = DeliveryBuffer(record_loss=triggers.log.count)
        self.receiver = Receiver(endpoints, credentials, buffer, pipeline, self.backlog, triggers.log)
        self.dry_runner = DryRunner(endpoints, pipeline, runs.preparation)
        bridge = BRIDGE.with_replay_window(settings.webhook_replay_window_seconds)
        self.follow_ups = FollowUps(
            endpoints, buffer, runs.store, runs.admission, bridge, credentials.shared_secret, definitions.agents.named
        )

        bot_token = reveal(settings.webex_bot_token)
        bot = WebexBot(kit.internet, bot_token, settings) if bot_token and not kit.rollout.shadow else None
        self.webex = WebexReplies(bot, outputs.webex_threads, endpoints, buffer, self.follow_ups)
        if bot:
            kit.background.repeat(bot.stay_registered, 5)

    def subscribe(self, kit: Kit) -> None:
        kit.background.repeat(self.backlog.drain, DRAIN_SECONDS)
        if not kit.settings.service_bus_enabled or kit.rollout.shadow:  # a shadow would take the live one's messages
            return
        try:
            from app.triggers.events.service_bus import RECONNECT_SECONDS, Subscriber
        except ModuleNotFoundError:
            raise CannotStart("SERVICE_BUS_ENABLED: install the extra, as autonomous-agents[azure]") from None
        kit.background.repeat(Subscriber(kit.settings, self.events.route).listen, RECONNECT_SECONDS)


class Steering:
    """What people ask of tasks and runs."""

    def __init__(self, layers: Layers, ingress: Ingress) -> None:
        kit, definitions, runs, outputs, triggers, control = layers
        tasks, audit = definitions.tasks, control.audit
        self.dependents = Dependents(tasks, definitions.playbook_store)
        self.playbook_editor = PlaybookEditor(definitions.playbook_store, definitions.playbooks, self.dependents, audit)
        self.secrets = WebhookSecrets(definitions.providers, ingress.vault, ingress.credentials, control.task_writer)
        validator = TaskValidator(
            outputs.destinations,
            self.secrets,
            definitions.schedule_policy,
            definitions.playbooks,
            definitions.prices,
            ingress.rules,
        )
        self.editor = TaskEditor(
            tasks,
            validator,
            self.secrets,
            definitions.playbooks,
            self.playbook_editor,
            control.task_writer,
            runs.ledger,
        )
        self.tasks = TaskControl(
            tasks, self.editor, control.sync, outputs.chat, control.task_writer, control.budgets.spent
        )
        self.runs = RunControl(
            tasks,
            runs.store,
            runs.admission,
            runs.signaller,
            definitions.playbooks,
            definitions.agents.named,
            triggers.firer,
            audit,
        )
        self.requests = Requests(tasks, runs.store)
        self.replayer = Replayer(ingress.deliveries, ingress.pipeline, audit)
        self.comparisons = Comparisons(
            runs.comparisons,
            PastRuns(kit.database),
            runs.comparison_workflows,
            self.editor,
            definitions.agents,
            kit.rollout,
            audit,
            kit.background,
            timedelta(days=kit.settings.payload_retention_days),
        )
        self.idempotency_keys = IdempotencyKeys(kit.database)


class Ops:
    """Diagnostics, status, manifests, templates and reports."""

    def __init__(self, layers: Layers, ingress: Ingress, steering: Steering) -> None:
        kit, definitions, runs, _, triggers, _ = layers
        settings, database, tasks = kit.settings, kit.database, definitions.tasks
        self.templates = Templates(definitions.agents, kit.rollout)
        self.reporter = Reporter(settings.report_font_file, kit.metrics)
        self.task_count = TaskCount(tasks)
        kit.background.repeat(self.task_count.take, 30)

        stuck = StuckTasks(
            tasks, runs.capacity, ingress.deliveries, definitions.schedule_policy, settings.reconcile_interval_seconds
        )
        self.heartbeats = Heartbeats(Housekeeping(database), kit.temporal, settings.reconcile_interval_seconds)
        self.monitor = Monitor(tasks, runs.store, stuck, self.heartbeats, kit.rollout)
        self.diagnostics = Diagnostics(self.monitor, tasks, runs.store, triggers.log, self.templates, kit.rollout)
        self.gauges = Gauges(self.monitor)

        self.manifests = Manifests(database, steering.tasks, steering.playbook_editor)
        conditions = TaskConditions(tasks, runs.store, steering.secrets, definitions.providers, stuck)
        self.task_list = TaskList(tasks, runs.store, conditions, definitions.schedule_policy)
        self.run_status = RunStatus(tasks, runs.store, History(database), kit.rollout)
        self.usage = UsageReports(runs.ledger, tasks)
        self.feeds = Feeds(runs.store, runs.output, kit.background)


class Api:
    def __init__(self, layers: Layers) -> None:
        self._layers = layers
        self.ingress = Ingress(layers)
        self.steering = Steering(layers, self.ingress)
        self.ops = Ops(layers, self.ingress, self.steering)

    def application(self, authenticate: Authenticator | None, stop: Stopping, *routers: APIRouter) -> ASGIApp:
        """Its routes can ask for any part of any layer."""
        layers, kit, definitions = self._layers, self._layers.kit, self._layers.definitions
        views = TaskViews(definitions.schedule_policy, layers.outputs.chat, self.steering.secrets)
        every = parts_of(*layers, self.ingress, self.steering, self.ops)
        parts: Parts = {Providers: definitions.providers} | {
            type(part): part for part in (*every, views, authenticate, stop)
        }

        application = create_application(authenticate, parts, kit.settings.cors_origins)
        if authenticate:
            add_console(application, authenticate, parts, kit.settings, kit.database, kit.internet)
        for router in routers:
            application.include_router(router)
        return layers.runs.tracing.around(application)


@asynccontextmanager
async def open_api(layers: Layers) -> AsyncIterator[Api]:
    api, kit = Api(layers), layers.kit
    await prepare(api.ingress, api.steering)
    api.ingress.subscribe(kit)
    kit.background.start(report_refusals(kit.temporal, kit.settings))
    async with aclosing(api.ingress.buffer):
        yield api
