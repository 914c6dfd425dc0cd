"""Starting and signalling the tasks' workflows."""

import asyncio
from dataclasses import dataclass

from temporalio.client import Client, WorkflowUpdateFailedError, WorkflowUpdateRPCTimeoutOrCancelledError
from temporalio.service import RPCError

from app.kit.temporal import RPC_TIMEOUT, unless_missing
from workflows.messages import TaskState
from workflows.task import TaskWorkflow, as_markdown, task_workflow_id


@dataclass(frozen=True)
class TaskWorkflows:
    client: Client
    task_queue: str

    async def refresh(self, task_id: str, name: str | None = None) -> None:
        """Has the workflow read its line, starting it if it is not running."""
        await self.client.start_workflow(
            TaskWorkflow.run,
            TaskState(task_id),
            id=task_workflow_id(task_id),
            task_queue=self.task_queue,
            start_signal="wake",
            static_summary=name and as_markdown(name[:200]),
            rpc_timeout=RPC_TIMEOUT,
        )

    async def announce(self, task_id: str, run_id: str) -> bool:
        """Returns whether the task was idle.

        An update costs Temporal one write where a signal costs three, but needs the workflow and a worker to be there.
        """
        handle = self.client.get_workflow_handle(task_workflow_id(task_id))
        try:
            # Shielded, because the SDK would report our cancellation as its timeout.
            return await asyncio.shield(handle.execute_update(TaskWorkflow.announce, run_id, rpc_timeout=RPC_TIMEOUT))
        except (RPCError, WorkflowUpdateFailedError, WorkflowUpdateRPCTimeoutOrCancelledError):
            await self.refresh(task_id)
            return False

    async def dismiss(self, task_id: str) -> None:
        """Lets the workflow of a deleted task find that out, and end."""
        with unless_missing():
            await self.client.get_workflow_handle(task_workflow_id(task_id)).signal("wake", rpc_timeout=RPC_TIMEOUT)

    async def running(self) -> set[str]:
        """The ids of their tasks. Temporal's list lags a little."""
        query = f"WorkflowType = 'Task' AND ExecutionStatus = 'Running' AND TaskQueue = '{self.task_queue}'"
        prefix = task_workflow_id("")
        return {
            each.id.removeprefix(prefix) async for each in self.client.list_workflows(query, rpc_timeout=RPC_TIMEOUT)
        }
