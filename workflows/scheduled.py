"""What Schedules start: a task's fire, and a pass of the reconciler. All releases share these, so they never change."""

from dataclasses import replace
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy, SearchAttributeKey

from workflows.messages import Activity, Firing
from workflows.policies import HEARTBEAT_TIMEOUT, run_locally


@workflow.defn(name="Fire")
class FireWorkflow:
    @workflow.run
    async def run(self, firing: Firing) -> None:
        info = workflow.info()
        nominal = info.typed_search_attributes.get(SearchAttributeKey.for_datetime("TemporalScheduledStartTime"))
        await run_locally(Activity.FIRE, replace(firing, at=(nominal or info.workflow_start_time).isoformat()))


@workflow.defn(name="Reconcile")
class ReconcileWorkflow:
    @workflow.run
    async def run(self) -> None:
        await workflow.execute_activity(
            Activity.RECONCILE.value,
            start_to_close_timeout=timedelta(hours=1),
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=RetryPolicy(maximum_attempts=1),  # the next pass is the retry
        )
