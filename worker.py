"""The Temporal worker, which runs the tasks."""

import asyncio
from contextlib import AsyncExitStack
from datetime import timedelta

import structlog
from temporalio.client import Client
from temporalio.worker import PollerBehaviorSimpleMaximum, UnsandboxedWorkflowRunner, Worker

from activities.handlers import Activities
from activities.redaction import RedactFailures
from app.control.temporal.commands import Commands
from app.execution.attempts import Attempts
from app.execution.calls import Calls
from app.execution.conversation import Conversations
from app.execution.dispatcher import Dispatcher
from app.execution.finalization.fallback import StartFallback
from app.execution.finalization.finalizer import Finalizer, Hook
from app.execution.finalization.hooks import DisableOnRevocation, StopWaitingAgent
from app.execution.leases import Leases
from app.execution.limits.fair_share import ConcurrencyLimits
from app.execution.limits.slots import Slots
from app.execution.observed_agent import ObservedAgent
from app.execution.queues import Queues
from app.execution.reconciler import Reconciler
from app.execution.recovery import Recovery
from app.execution.safeguards.streaks import PauseAfterFailures
from app.execution.safeguards.trials import Trials
from app.execution.triage import Triage
from app.http.application import create_worker_application
from app.http.routes.metrics import metrics_router
from app.http.serving import serving, stop_signal
from app.kit.metrics import Metrics
from app.kit.process import run_process
from app.kit.sdk_metrics import SdkMetrics
from app.kit.settings import Settings
from app.kit.temporal import connect_when_up
from app.outputs.notifications.sender import Sender
from app.runs.outcomes import RetryPolicy
from app.runs.preparation import Preparation
from app.wiring.services import Services, open_services
from workflows.fire import FireWorkflow
from workflows.reconcile import ReconcileWorkflow
from workflows.task import TaskWorkflow

log = structlog.get_logger()

WORKFLOWS = (TaskWorkflow, FireWorkflow, ReconcileWorkflow)


async def serve(settings: Settings) -> None:
    async with AsyncExitStack() as stack:
        metrics, probes, runtime = Metrics(), create_worker_application(), None
        if settings.metrics_port:  # first, so that a worker which waits for Temporal is not taken for dead
            sdk = SdkMetrics()
            runtime = sdk.runtime
            probes.include_router(metrics_router(metrics.exposition, sdk.exposition))
            await stack.enter_async_context(serving(probes, settings.host, settings.metrics_port, "METRICS_PORT"))
        temporal = await connect_when_up(settings, runtime)
        services = await stack.enter_async_context(open_services(settings, temporal, metrics))
        activities = await start_activities(services)

        stop = stop_signal()
        worker = create_worker(temporal, activities, settings)
        polling = asyncio.create_task(worker.run())
        polling.add_done_callback(lambda _: stop.set())
        services.background.repeat(services.heartbeats.beat, services.heartbeats.beat_seconds)
        probes.state.services = services
        log.info("worker_started", task_queue=settings.temporal_task_queue)
        await stop.wait()

        log.info("worker_draining", seconds=settings.worker_drain_seconds)
        services.heartbeats.leave()
        stopping = asyncio.create_task(worker.shutdown())
        await activities.turns.drain(settings.worker_drain_seconds)
        # The results are in MongoDB, so there is no need to wait out an outage just to tell Temporal.
        await asyncio.wait([stopping], timeout=5)
        if polling.done():
            polling.result()


async def start_activities(services: Services) -> Activities:
    settings, database, background = services.settings, services.database, services.background
    turns = create_dispatcher(services)
    await turns.slots.start()
    turns.leases.start()
    chores = [services.budgets.end_pauses, services.retention.sweep_if_due]
    if not services.rollout.shadow:
        chores.append(turns.finalizer.retry_failed_hooks)
        Sender(services.outbox, services.destinations, services.internet, settings, background).start()
        background.repeat(services.sync.checks.recheck, services.sync.checks.recheck_every.total_seconds())

    lines = Queues(database, services.tasks, services.runs, services.rollout)
    reconciler = Reconciler(
        database,
        services.sync,
        services.runs,
        lines,
        timedelta(seconds=settings.reconcile_interval_seconds),
        services.audit,
        chores,
    )
    await reconciler.resync_soon()  # this worker may bring new settings
    background.repeat(reconciler.keep_scheduled, settings.reconcile_interval_seconds)
    return Activities(
        lines,
        turns,
        Commands(
            services.tasks, services.editor, services.sync.schedules, services.firer, services.admission, services.audit
        ),
        reconciler,
    )


def create_dispatcher(services: Services) -> Dispatcher:
    settings, database, background = services.settings, services.database, services.background
    tasks, runs = services.tasks, services.runs
    limits = ConcurrencyLimits(settings.webhook_max_concurrent_per_owner, settings.webhook_max_concurrent_global)
    patience = RetryPolicy(
        timedelta(seconds=settings.retry_backoff_seconds),
        timedelta(seconds=settings.dispatch_wait_seconds),
        timedelta(seconds=settings.approval_ttl_seconds),
    )
    agent = ObservedAgent(services.agent, services.metrics, services.tracing)
    calls = Calls(settings.dynamic_agents_system_email, Conversations(database))
    leases = Leases(database, timedelta(seconds=settings.lease_seconds), background)
    attempts = Attempts(agent, calls, leases, patience, services.output, settings.attempt_timeout_seconds)
    trials = Trials(tasks, timedelta(seconds=settings.failure_pause_trial_seconds))
    failure_limit = settings.budget_max_consecutive_failures
    hooks: dict[str, Hook] = {
        "disable_task": DisableOnRevocation(tasks),
        "stop_agent": StopWaitingAgent(agent, calls),
        "fallback": StartFallback(services.admission, services.hand_over),
        "webex_thread": services.webex.threads,
        "chat": services.chat,
        "notification": services.outbox,
        "agent_check": services.sync.checks,
        "failure_pause": PauseAfterFailures(database, services.sync, failure_limit, trials.first_gap),
    }
    finalizer = Finalizer(tasks, runs, services.metrics, hooks, of_asking={"notification": services.outbox})
    preparation = Preparation(services.playbooks, runs, services.waits, patience.approval_ttl, services.agent.named)
    recovery = Recovery(leases, attempts, finalizer)
    return Dispatcher(
        tasks=tasks,
        runs=runs,
        slots=Slots(database, limits, background),
        leases=leases,
        triage=Triage(
            tasks,
            runs,
            preparation,
            recovery,
            finalizer,
            services.rollout,
            services.budgets,
            trials,
            services.hand_over,
        ),
        attempts=attempts,
        finalizer=finalizer,
        chat_thread=services.chat.thread_of,
        background=background,
    )


def create_worker(temporal: Client, activities: Activities, settings: Settings) -> Worker:
    return Worker(
        temporal,
        task_queue=settings.temporal_task_queue,
        workflows=WORKFLOWS,
        activities=activities.all(),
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


def main() -> None:
    run_process(serve)


if __name__ == "__main__":
    main()
