"""What a task's Schedule starts."""

from dataclasses import replace

from temporalio import workflow
from temporalio.common import SearchAttributeKey

from workflows.messages import Activity, Firing
from workflows.policies import run_locally


@workflow.defn(name="Fire")
class FireWorkflow:
    @workflow.run
    async def run(self, firing: Firing) -> None:
        info = workflow.info()
        nominal = info.typed_search_attributes.get(SearchAttributeKey.for_datetime("TemporalScheduledStartTime"))
        await run_locally(Activity.FIRE, replace(firing, at=(nominal or info.workflow_start_time).isoformat()))
