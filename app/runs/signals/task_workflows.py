"""Starting and signalling the tasks' workflows."""

import asyncio
from dataclasses import dataclass

from temporalio.client import (
    Client,
    WorkflowHandle,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.service import RPCError

from app.kit.temporal import RPC_TIMEOUT, unless_missing
from workflows.messages import RunIds, Signal, TaskState
from workflows.task import VERSION, TaskWorkflow, as_markdown, task_workflow_id, versioned_queue


@dataclass(frozen=True)
class TaskWorkflows:
    client: Client
    task_queue: str

    def handle(self, task_id: str, workflow_run_id: str | None = None) -> WorkflowHandle[TaskWorkflow, None]:
        return self.client.get_workflow_handle(task_workflow_id(task_id), run_id=workflow_run_id)

    async def signal(self, task_id: str, signal: Signal, run_ids: list[str], name: str | None = None) -> None:
        """Starts the workflow, with the task's `name`, if it is not running."""
        await self.client.start_workflow(
            TaskWorkflow.run,
            TaskState(task_id),
            id=task_workflow_id(task_id),
            task_queue=versioned_queue(self.task_queue),
            start_signal=signal,
            start_signal_args=[RunIds(run_ids)] if run_ids else [],
            static_summary=name and as_markdown(name[:200]),
            rpc_timeout=RPC_TIMEOUT,
        )

    async def refresh(self, task_id: str, name: str | None = None) -> None:
        await self.signal(task_id, Signal.REFRESH, [], name)

    async def deliver_to_idle(self, task_id: str, run_ids: list[str]) -> bool:
        """Returns whether the task really was idle.

        An update starts the run after one write in Temporal, and a signal after three. But it needs a worker.
        """
        update = self.handle(task_id).execute_update(TaskWorkflow.delivery, RunIds(run_ids), rpc_timeout=RPC_TIMEOUT)
        try:
            # Shielded, because the SDK would report our cancellation as its timeout.
            return await asyncio.shield(update) == "dispatched"
        except (RPCError, WorkflowUpdateFailedError, WorkflowUpdateRPCTimeoutOrCancelledError):
            await self.signal(task_id, Signal.DELIVERY, run_ids)
            return False

    async def refresh_if_running(self, task_id: str) -> None:
        with unless_missing():
            await self.handle(task_id).signal(Signal.REFRESH, rpc_timeout=RPC_TIMEOUT)

    async def running(self, version: int = VERSION) -> set[str]:
        """The ids of their tasks. Temporal's list lags a little."""
        queue = versioned_queue(self.task_queue, version)
        query = f"WorkflowType = 'Task' AND ExecutionStatus = 'Running' AND TaskQueue = '{queue}'"
        prefix = task_workflow_id("")
        return {
            each.id.removeprefix(prefix) async for each in self.client.list_workflows(query, rpc_timeout=RPC_TIMEOUT)
        }
