"""How long workflows wait for activities, and how often they try."""

from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy

from workflows.messages import Activity

HEARTBEAT_TIMEOUT = timedelta(seconds=10)
UNTIL_DONE = RetryPolicy(initial_interval=timedelta(seconds=0.5), maximum_interval=timedelta(seconds=5))


async def run_locally(
    activity: Activity, argument: object, result_type: type | None = None, summary: str | None = None
) -> Any:
    """For a few quick calls. As a local activity they cost no round trip to the Temporal server."""
    return await workflow.execute_local_activity(
        activity.value,
        argument,
        result_type=result_type,
        summary=summary,
        start_to_close_timeout=timedelta(seconds=20),
        retry_policy=UNTIL_DONE,
        local_retry_threshold=timedelta(seconds=1),  # longer waits are timers, which free the worker
    )
