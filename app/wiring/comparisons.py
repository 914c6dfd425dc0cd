"""The dispatcher of reruns: the same code as that of real runs, with other parts.

This is all that keeps a comparison from having an effect. It has no hooks, no remote agent, no tool that writes, no
task that can be changed, and no way into the real runs' collection but to hold a slot there.
"""

from dataclasses import replace
from datetime import timedelta

from app.agents.directory import Directory
from app.definitions.tasks.models import Task
from app.execution.actions import Actions
from app.execution.comparisons.comparer import Comparer
from app.execution.comparisons.drafts import Drafts
from app.execution.comparisons.results import JournaledRun
from app.execution.comparisons.stand_ins import (
    BudgetsWithoutPause,
    ChangedTask,
    NoRemoteAgent,
    PastEvents,
    ReplayedLoops,
    SharedSlots,
)
from app.execution.comparisons.tools import PastResults
from app.execution.dispatcher import Dispatcher
from app.execution.fan_out import FanOut
from app.execution.finalization.finalizer import Finalizer
from app.execution.leases import Leases
from app.execution.observer import Observer
from app.execution.safeguards.meters import UsageMetrics
from app.kit.metrics import Metrics
from app.runs.live.store import OutputStore
from app.runs.storage.reruns import CountsWithReruns, SlotHolders
from app.triggers.deliveries.pipeline import DeliveryPipeline
from app.triggers.rules.loop_guard import LoopGuard
from app.triggers.rules.trigger_rules import TriggerRules
from app.wiring.layers import Layers


def build_comparer(layers: Layers, real: Dispatcher) -> Comparer:
    kit, definitions, runs, _, triggers, control = layers
    reruns, models = runs.comparisons.reruns, _only_models(definitions.agents)
    leases = Leases(reruns.leases, timedelta(seconds=kit.settings.lease_seconds), kit.background)
    slots = SharedSlots(real.slots, real.leases, SlotHolders(kit.database))
    budgets = BudgetsWithoutPause(**vars(replace(control.budgets, counts=CountsWithReruns(kit.database))))
    builder = replace(real.attempts.builder, runs=reruns)
    unexposed = Metrics()  # an alert on real calls must not fire for an experiment
    observer = Observer(unexposed, runs.tracing)
    meters = replace(real.attempts.meters, budgets=budgets, metrics=UsageMetrics(unexposed, definitions.prices.models))

    def dispatcher_for(task: Task, past: JournaledRun) -> Dispatcher:
        tasks = ChangedTask(task)
        attempts = replace(
            real.attempts,
            agent=NoRemoteAgent(),
            loops=ReplayedLoops(models, reruns.journal, builder, leases, task, past.run, PastResults(past.calls)),
            observer=observer,
            builder=builder,
            leases=leases,
            output=OutputStore(kit.database, reruns),
            meters=meters,
        )
        finalizer = Finalizer(tasks, reruns, Metrics(), on_end={}, on_approval_request={})
        fan_out = FanOut(tasks, reruns, slots, leases, attempts, finalizer)
        events = PastEvents(past.run)
        return Dispatcher(
            tasks=tasks,
            runs=reruns,
            holds=replace(real.holds, budgets=budgets),
            slots=slots,
            leases=leases,
            actions=Actions(
                reruns, definitions.playbooks, runs.preparation, events, leases, attempts, fan_out, finalizer
            ),
            attempts=attempts,
            fan_out=fan_out,
            finalizer=finalizer,
            chat_thread=lambda _: None,
            background=kit.background,
        )

    rules = TriggerRules(kit.sandbox, definitions.providers, LoopGuard(definitions.agents.acts_as))
    pipeline = DeliveryPipeline(rules, triggers.rate_limiter, runs.admission, triggers.log)
    drafts = Drafts(
        definitions.tasks, definitions.playbook_store, runs.store.successes, pipeline, runs.preparation.links
    )
    return Comparer(
        runs.comparisons, definitions.tasks, runs.store, drafts, budgets, models, leases, dispatcher_for, kit.background
    )


def _only_models(agents: Directory) -> Directory:
    named = {name: agent for name, agent in agents.named.items() if agents.model_of(name)}
    return replace(agents, named=named, others=NoRemoteAgent())
