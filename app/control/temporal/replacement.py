"""Replacing the tasks' workflows that an earlier release started.

Their queues are in MongoDB. All that only a workflow knows is the operator's commands that it has yet to apply.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from uuid import UUID

import structlog
from temporalio import workflow
from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import WorkflowHistory
from temporalio.common import RawValue, WorkflowIDConflictPolicy
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner, WorkflowInstance, WorkflowInstanceDetails

from app.kit.concurrency.background import for_each
from app.kit.temporal import RPC_TIMEOUT, unless_missing
from app.runs.signals.task_workflows import TaskWorkflows
from workflows.messages import Activity, Command, CommandRequest, TaskState
from workflows.task import VERSION, TaskWorkflow, versioned_queue

log = structlog.get_logger()

APPLYING = (Activity.APPLY_COMMAND, "obey")  # the second is in histories of version 1, as is `orders` below


@dataclass(frozen=True)
class Replacer:
    """It replaces earlier versions only, so two releases never undo each other's work."""

    workflows: TaskWorkflows

    async def replace_outdated(self) -> None:
        for version in range(1, VERSION):
            await for_each(await self.workflows.running(version), self._replace)

    async def inherited_commands(self, task_id: str, workflow_run_id: str | None) -> list[CommandRequest]:
        with unless_missing():  # the namespace's retention may have passed
            events = (await self.workflows.handle(task_id, workflow_run_id).fetch_history()).events
            if continued_as := events[-1].workflow_execution_continued_as_new_event_attributes.new_execution_run_id:
                return await self.inherited_commands(task_id, continued_as)
            return await unapplied_commands(events)
        return []

    async def _replace(self, task_id: str) -> None:
        """One call ends the old workflow and starts the new, so a signal always finds one of them."""
        *earlier, current = (versioned_queue(self.workflows.task_queue, each + 1) for each in range(VERSION))
        old = await self.workflows.handle(task_id).describe(rpc_timeout=RPC_TIMEOUT)
        if old.task_queue in earlier:  # Temporal's list lags
            await self.workflows.client.start_workflow(
                TaskWorkflow.run,
                TaskState(task_id, replaces=old.run_id),
                id=old.id,
                task_queue=current,
                id_conflict_policy=WorkflowIDConflictPolicy.TERMINATE_EXISTING,
                static_summary=await old.static_summary(),
                rpc_timeout=RPC_TIMEOUT,
            )
            log.info("workflow_replaced", task_id=task_id)


async def unapplied_commands(events: Sequence[HistoryEvent]) -> list[CommandRequest]:
    """Those of which the history records no result. A worker may have been applying one as its workflow ended, so
    each keeps the run id that the workflow drew for it, and starts one run.
    """
    state = json.loads(events[0].workflow_execution_started_event_attributes.input.payloads[0].data)
    carried = [(each["command"], each["run_id"]) for each in state.get("commands", state.get("orders", []))]
    signals = (event.workflow_execution_signaled_event_attributes.signal_name for event in events)
    signalled = [name for name in signals if name in list(Command)]
    applied = sum(map(_records_applied_command, events))
    if applied == len(carried) + len(signalled):
        return []
    random = Random(await _random_seed(events[0]))
    commands = carried + [(name, str(UUID(int=random.getrandbits(128), version=4))) for name in signalled]
    return [CommandRequest(state["task_id"], Command(name), run_id) for name, run_id in commands[applied:]]


def _records_applied_command(event: HistoryEvent) -> bool:
    marker = event.marker_recorded_event_attributes
    if marker.HasField("failure") or "data" not in marker.details:
        return False
    return json.loads(marker.details["data"].payloads[0].data).get("activity_type") in APPLYING


@workflow.defn(dynamic=True)
class _AnyWorkflow:
    @workflow.run
    async def run(self, arguments: Sequence[RawValue]) -> None: ...


async def _random_seed(started: HistoryEvent) -> int:
    """The seed of a workflow's `uuid4()`. The SDK derives it from the first event, and shows it only to a runner."""
    seeds = []

    class Runner(UnsandboxedWorkflowRunner):
        def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
            seeds.append(det.randomness_seed)
            return super().create_instance(det)

    scheduled = HistoryEvent(event_id=2, event_type=EventType.EVENT_TYPE_WORKFLOW_TASK_SCHEDULED)
    taken = HistoryEvent(
        event_id=3, event_type=EventType.EVENT_TYPE_WORKFLOW_TASK_STARTED, event_time=started.event_time
    )
    scheduled.workflow_task_scheduled_event_attributes.attempt = 1
    taken.workflow_task_started_event_attributes.scheduled_event_id = 2
    history = WorkflowHistory("seed", [started, scheduled, taken])
    await Replayer(workflows=[_AnyWorkflow], workflow_runner=Runner()).replay_workflow(history)
    return seeds[0]
