"""Schedules, webhooks and events."""

from app.kit.errors import CannotStart
from app.kit.secrets.vault import Vault
from app.kit.settings import reveal
from app.outputs.webex.bot import WebexBot
from app.senders.providers import BRIDGE
from app.triggers.deliveries.backlog import DRAIN_SECONDS, Backlog
from app.triggers.deliveries.history import DeliveryHistory
from app.triggers.deliveries.log import DeliveryLog
from app.triggers.deliveries.pipeline import DeliveryPipeline
from app.triggers.deliveries.rate_limits import RateLimiter
from app.triggers.dry_run import DryRunner
from app.triggers.events.router import EventRouter
from app.triggers.rules.sandbox import Sandbox
from app.triggers.rules.trigger_rules import TriggerRules
from app.triggers.schedules import Firer
from app.triggers.webhooks.buffer import DeliveryBuffer
from app.triggers.webhooks.credentials import Credentials
from app.triggers.webhooks.endpoints import Endpoints
from app.triggers.webhooks.follow_ups import FollowUps, WebexReplies
from app.triggers.webhooks.receiver import Receiver
from app.wiring.definitions import Definitions
from app.wiring.kit import Kit
from app.wiring.outputs import Outputs
from app.wiring.runs import Runs


class Triggers:
    def __init__(self, kit: Kit, definitions: Definitions, runs: Runs) -> None:
        settings, database = kit.settings, kit.database
        self.rate_limiter = RateLimiter(database)
        self.log = DeliveryLog(database, settings, kit.metrics, kit.background)
        self.firer = Firer(definitions.schedule_policy, runs.store, runs.admission, settings.run_retention_days)


class Ingress:
    """What takes deliveries in. Only the API has it."""

    def __init__(self, kit: Kit, definitions: Definitions, runs: Runs, outputs: Outputs, triggers: Triggers) -> None:
        settings, database = kit.settings, kit.database
        self.vault = Vault.of(settings)
        self.credentials = credentials = Credentials.of(settings, self.vault, kit.internet)
        self.sandbox = Sandbox(settings.trigger_rules_cpu_seconds)
        self.rules = TriggerRules(self.sandbox, definitions.providers)
        self.pipeline = pipeline = DeliveryPipeline(self.rules, triggers.rate_limiter, runs.admission, triggers.log)
        self.deliveries = DeliveryHistory(triggers.log, runs.store, runs.claims)
        self.backlog = Backlog(database, definitions.tasks, pipeline, triggers.log, runs.audience)
        self.events = EventRouter(definitions.tasks, pipeline, self.backlog, triggers.log, runs.waits, runs.audience)

        endpoints = Endpoints(
            definitions.tasks, definitions.providers, triggers.log, settings.webhook_max_payload_bytes
        )
        self.buffer = buffer = DeliveryBuffer(record_loss=triggers.log.count)
        self.receiver = Receiver(endpoints, credentials, buffer, pipeline, self.backlog, triggers.log)
        self.dry_runner = DryRunner(endpoints, pipeline, definitions.playbooks)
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
