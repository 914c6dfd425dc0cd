"""The Temporal workers of one process, with their workflows and activities."""

from datetime import timedelta
from functools import partial

from temporalio.worker import PollerBehaviorSimpleMaximum, UnsandboxedWorkflowRunner, Worker

from activities.handlers import Activities
from activities.redaction import RedactFailures
from app.kit.errors import Unavailable
from app.kit.storage.mongo import promptly
from app.kit.temporal import TEMPORAL_OUTAGE, check_namespace, lasting_cause
from app.wiring.execution import Execution
from app.wiring.kit import Kit
from app.wiring.layers import Layers
from workflows.scheduled import FireWorkflow, ReconcileWorkflow
from workflows.task import TaskWorkflow, versioned_queue


def create_workers(layers: Layers, execution: Execution) -> list[Worker]:
    """One for what Schedules start, which every release can run, and one for this version of the tasks' workflow."""
    settings = layers.kit.settings
    activities = Activities(
        execution.queues, execution.dispatcher, execution.commands, execution.replacer, execution.reconciler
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
            workflows=[FireWorkflow, ReconcileWorkflow],
            activities=[activities.fire, activities.reconcile],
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
