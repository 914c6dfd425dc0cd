"""What the routes are given."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from temporalio.client import Client

from app.control.runs.steering import RunControl
from app.control.tasks.rotation import Rotation
from app.kit.idempotency import IdempotencyKeys
from app.kit.metrics import Metrics
from app.kit.settings import Settings
from app.runs.live.feeds import Feeds
from app.runs.storage.history import History
from app.wiring.layers import Layers, open_layers, prepare
from app.wiring.ops import Ops
from app.wiring.triggers import Ingress


class Services:
    def __init__(self, layers: Layers, ingress: Ingress, ops: Ops) -> None:
        kit, definitions, runs, outputs, triggers, control = (
            layers.kit,
            layers.definitions,
            layers.runs,
            layers.outputs,
            layers.triggers,
            layers.control,
        )
        self.settings, self.database, self.internet, self.rollout = (
            kit.settings,
            kit.database,
            kit.internet,
            kit.rollout,
        )
        self.background, self.tracing = kit.background, runs.tracing
        self.agent, self.providers, self.schedules = (
            definitions.agents,
            definitions.providers,
            definitions.schedule_policy,
        )
        self.tasks, self.playbooks, self.runs = definitions.tasks, definitions.playbooks, runs.store
        self.chat, self.destinations, self.firer = outputs.chat, outputs.destinations, triggers.firer
        self.audit, self.editor, self.hand_over = control.audit, control.editor, control.hand_over
        self.sync, self.budgets = control.sync, control.budgets
        self.deliveries, self.replayer, self.events = ingress.deliveries, ingress.replayer, ingress.events
        self.hooks, self.receiver, self.rehearser = ingress.hooks, ingress.receiver, ingress.rehearser
        self.follow_ups, self.webex = ingress.follow_ups, ingress.webex
        self.templates, self.reporter, self.task_count = ops.templates, ops.reporter, ops.task_count
        self.progress, self.diagnostics, self.gauges = ops.progress, ops.diagnostics, ops.gauges

        self.idempotency_keys = IdempotencyKeys(kit.database)
        self.closing = asyncio.Event()  # ends the replies that would otherwise stream on
        self.feeds = Feeds(runs.store, runs.output, kit.background)
        self.history = History(kit.database)
        self.control = RunControl(
            definitions.tasks, runs.store, runs.admission, runs.signaller, definitions.playbooks, control.hand_over
        )
        self.rotation = Rotation(definitions.tasks, triggers.credentials, definitions.providers)


@asynccontextmanager
async def open_services(settings: Settings, temporal: Client, metrics: Metrics) -> AsyncIterator[Services]:
    async with open_layers(settings, temporal, metrics) as layers:
        ingress = Ingress(layers.kit, layers.definitions, layers.runs, layers.outputs, layers.triggers)
        ops = Ops(layers.kit, layers.definitions, layers.runs, ingress)
        services = Services(layers, ingress, ops)
        await asyncio.gather(prepare(ingress), services.idempotency_keys.prepare())
        ingress.subscribe(layers.kit)
        async with aclosing(ingress.receiver):
            yield services
