"""The workflow of one comparison. All releases share it, so it never changes."""

from datetime import timedelta

from temporalio import workflow

from workflows.messages import Activity
from workflows.policies import HEARTBEAT_TIMEOUT, UNTIL_DONE


@workflow.defn(name="Compare")
class CompareWorkflow:
    @workflow.run
    async def run(self, comparison_id: str) -> None:
        await workflow.execute_activity(
            Activity.COMPARE.value,
            comparison_id,
            start_to_close_timeout=timedelta(days=31),
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=UNTIL_DONE,  # safe, since it goes on from MongoDB and makes each call under a lease
        )
