"""The layer that only a worker has, and the Temporal workers that serve it."""

from datetime import timedelta
from functools import partial

from temporalio.worker import PollerBehaviorSimpleMaximum, UnsandboxedWorkflowRunner, Worker

from activities.handlers import Activities
from activities.redaction import RedactFailures
from app.control.commands import Commands
from app.control.temporal.replacement import Replacer
from app.execution.actions import Actions
from app.execution.attempts import Attempts
from app.execution.calls import CallBuilder
from app.execution.dispatcher import Dispatcher
from app.execution.fan_out import FanOut
from app.execution.finalization.finalizer import Finalizer, Hook
from app.execution.finalization.hooks import DisableOnRevocation, StartFallback, StopWaitingAgent
from app.execution.heartbeats import Heartbeats
from app.execution.holds import Holds
from app.execution.leases import Leases
from app.execution.limits.fair_share import ConcurrencyLimits
from app.execution.limits.slots import Demand, Slots
from app.execution.loop.loops import Loops
from app.execution.observer import Observer
from app.execution.queues import Queues
from app.execution.reconciler import Reconciler
from app.execution.resync import Resync
from app.execution.safeguards.circuit_breaker import CircuitBreaker
from app.execution.safeguards.meters import Meters, UsageMetrics
from app.kit.errors import Unavailable
from app.kit.storage.housekeeping import Housekeeping, Job
from app.kit.storage.mongo import promptly
from app.kit.temporal import TEMPORAL_OUTAGE, check_namespace, lasting_cause
from app.outputs.notifications.notifier import Notifier
from app.runs.machine.outcomes import RetryPolicy
from app.runs.storage.reruns import SlotHolders
from app.runs.storage.retention import Retention
from app.wiring.comparisons import build_comparer
from app.wiring.layers import Kit, Layers
from workflows.comparison import CompareWorkflow
from workflows.scheduled import FireWorkflow, ReconcileWorkflow
from workflows.task import TaskWorkflow, versioned_queue


class Execution:
    """What does the runs, and what repairs."""

    def __init__(self, layers: Layers) -> None:
        kit, definitions, runs, _, triggers, control = layers
        settings, database = kit.settings, kit.database
        tasks, policy = definitions.tasks, definitions.schedule_policy
        limits = ConcurrencyLimits(settings.webhook_max_concurrent_per_owner, settings.webhook_max_concurrent_global)
        self.slots = Slots(runs.store.leases, Demand(database), limits, kit.background)
        self.leases = Leases(runs.store.leases, timedelta(seconds=settings.lease_seconds), kit.background)
        self.housekeeping = Housekeeping(database)
        self.heartbeats = Heartbeats(self.housekeeping, kit.temporal, settings.reconcile_interval_seconds)
        self.queues = Queues(tasks, runs.store, kit.rollout)
        self.dispatcher, finalizer = self._dispatcher(layers)
        self.comparer = build_comparer(layers, self.dispatcher)

        self.retention = Retention(database, tasks, settings.payload_retention_days, settings.run_retention_days)
        self.replacer = Replacer(runs.workflows)
        self.commands = Commands(
            tasks, control.task_writer, policy, control.schedules, triggers.firer, runs.admission, control.audit
        )
        maintenance = [
            self.replacer.replace_outdated,
            self.commands.mirror_pauses,
            control.budgets.end_pauses,
            self.retention.sweep_if_due,
            runs.comparisons.delete_expired,
        ]
        if not kit.rollout.shadow:
            maintenance.append(finalizer.retry_failed_hooks)
            maintenance += [runs.comparison_workflows.start_missing, SlotHolders(database).sweep]
        resync = Resync(
            self.housekeeping,
            tasks,
            runs.store,
            policy,
            runs.workflows,
            control.schedules,
            control.agent_checks,
            control.sync,
        )
        self.reconciler = Reconciler(
            kit.temporal,
            settings.temporal_task_queue,
            timedelta(seconds=settings.reconcile_interval_seconds),
            self.housekeeping,
            tasks,
            self.queues,
            runs.workflows,
            control.sync,
            resync,
            maintenance,
        )

    async def start(self, layers: Layers) -> None:
        kit, outputs, checks = layers.kit, layers.outputs, layers.control.agent_checks
        await self.slots.start()
        self.leases.start()
        self.comparer.leases.start()
        if not kit.rollout.shadow:
            Notifier(outputs.outbox, outputs.destinations, kit.internet, kit.settings, kit.background).start()
            kit.background.repeat(checks.recheck, checks.recheck_every.total_seconds())
        await self.housekeeping.make_due(Job.RESYNC)  # this worker may bring new settings
        kit.background.repeat(self.reconciler.keep_scheduled, kit.settings.reconcile_interval_seconds)

    def _dispatcher(self, layers: Layers) -> tuple[Dispatcher, Finalizer]:
        kit, definitions, runs, outputs, _, control = layers
        settings, tasks = kit.settings, definitions.tasks
        policy = RetryPolicy(
            timedelta(seconds=settings.retry_backoff_seconds),
            timedelta(seconds=settings.dispatch_wait_seconds),
            timedelta(seconds=settings.approval_ttl_seconds),
        )
        agent = definitions.agents
        observer = Observer(kit.metrics, runs.tracing)
        calls = CallBuilder(runs.store, settings.dynamic_agents_system_email, kit.sandbox)
        counters = UsageMetrics(kit.metrics, definitions.prices.models)
        meters = Meters(definitions.prices, runs.ledger, control.budgets, counters, kit.background)
        loops = Loops(agent, runs.store.journal, calls, self.leases)
        attempts = Attempts(
            agent, loops, observer, calls, self.leases, policy, runs.output, meters, settings.attempt_timeout_seconds
        )
        breaker = CircuitBreaker(tasks, runs.store.counts, control.sync, settings)
        hooks: dict[str, Hook] = {
            "disable_task": DisableOnRevocation(tasks),
            "stop_agent": StopWaitingAgent(agent, calls, runs.store.items),
            "fallback": StartFallback(runs.admission),
            "webex_thread": outputs.webex_threads,
            "chat": outputs.chat,
            "notification": outputs.announcer,
            "agent_check": control.agent_checks,
            "failure_pause": breaker,
        }
        finalizer = Finalizer(tasks, runs.store, kit.metrics, hooks, {"notification": outputs.announcer})
        fan_out = FanOut(tasks, runs.store, self.slots, self.leases, attempts, finalizer)
        dispatcher = Dispatcher(
            tasks=tasks,
            runs=runs.store,
            slots=self.slots,
            leases=self.leases,
            holds=Holds(runs.store.queue, kit.rollout, control.budgets, breaker),
            actions=Actions(
                runs.store,
                definitions.playbooks,
                runs.preparation,
                runs.waits,
                self.leases,
                attempts,
                fan_out,
                finalizer,
            ),
            attempts=attempts,
            fan_out=fan_out,
            finalizer=finalizer,
            chat_thread=outputs.chat.thread_of,
            background=kit.background,
        )
        return dispatcher, finalizer


def create_workers(layers: Layers, execution: Execution) -> list[Worker]:
    """One for the workflows that never change, and one for this version of the tasks' workflow."""
    settings = layers.kit.settings
    activities = Activities(
        execution.queues,
        execution.dispatcher,
        execution.commands,
        execution.replacer,
        execution.reconciler,
        execution.comparer,
    )
    worker = partial(
        Worker,
        layers.kit.temporal,
        # The sandbox costs time for each workflow. The replay test is where they run in it.
        workflow_runner=UnsandboxedWorkflowRunner(),
        interceptors=[RedactFailures()],
        # Most of them only wait for a slot, and must not keep another owner's run from asking for one.
        max_concurrent_activities=10_000,
        # A workflow task that finds no poll open is written to Temporal's database and read back.
        workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(32),
        nonsticky_to_sticky_poll_ratio=0.3,
        max_heartbeat_throttle_interval=timedelta(seconds=3),
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=3),
        graceful_shutdown_timeout=timedelta(seconds=settings.worker_drain_seconds + 10),
    )
    return [
        worker(
            task_queue=settings.temporal_task_queue,
            workflows=[FireWorkflow, ReconcileWorkflow, CompareWorkflow],
            activities=[activities.fire, activities.reconcile, activities.compare],
        ),
        worker(
            task_queue=versioned_queue(settings.temporal_task_queue),
            workflows=[TaskWorkflow],
            activities=[
                activities.dispatch,
                activities.read_queue,
                activities.apply_command,
                activities.inherit_commands,
            ],
        ),
    ]


async def check_ready(kit: Kit) -> None:
    try:
        await check_namespace(kit.temporal)
    except TEMPORAL_OUTAGE as error:
        raise Unavailable(lasting_cause(error, kit.settings) or "Temporal is unavailable.") from None
    await promptly(kit.database.ping())
