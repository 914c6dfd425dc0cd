"""Starting the comparisons' workflows."""

from dataclasses import dataclass

from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy

from app.kit.concurrency.background import for_each
from app.kit.temporal import RPC_TIMEOUT
from app.runs.comparisons.store import ComparisonStore
from workflows.comparison import CompareWorkflow


@dataclass(frozen=True)
class ComparisonWorkflows:
    client: Client
    task_queue: str
    store: ComparisonStore

    async def start(self, comparison_id: str) -> None:
        await self.client.start_workflow(
            CompareWorkflow.run,
            comparison_id,
            id=f"comparison-{comparison_id}",
            task_queue=self.task_queue,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            rpc_timeout=RPC_TIMEOUT,
        )

    async def start_missing(self) -> None:
        """The stored comparison is the outbox, so it goes on even if Temporal never heard of it or has lost it."""
        await for_each(await self.store.running(), self.start)
