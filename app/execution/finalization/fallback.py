"""The dead-letter fallback: a playbook that runs when a run has failed for good."""

from dataclasses import dataclass

from app.definitions.playbooks.models import FALLBACK_INPUTS
from app.definitions.tasks.models import Task
from app.kit.ids import derived_id
from app.runs.admission.admission import Admission
from app.runs.drafts import draft
from app.runs.models import Reason, Run, State


@dataclass(frozen=True)
class StartFallback:
    admission: Admission

    def follows(self, run: Run, task: Task) -> bool:
        return run.state is State.FAILED and run.plan.fallback is not None and run.origin.trigger != "fallback"

    async def apply(self, run: Run, task: Task) -> None:
        facts = (run.run_id, run.plan.playbook.id if run.plan.playbook else task.id, run.error)
        fallback = draft(
            task,
            "fallback",
            derived_id("fallback", run.run_id),  # so there is one at most, however often the run is resumed and fails
            trigger_id=run.run_id,
            partition=run.scheduling.partition,
            playbook=run.plan.fallback,
            fallback=None,
            steps=[],
            request_prompt=None,
            inputs=dict(zip(FALLBACK_INPUTS, facts, strict=True)),
            default_agent=run.current_step.dynamic_agent_id if run.steps else run.plan.default_agent,
            # A revocation disables the task, and is the very thing that someone should be told of.
            despite_disabled=run.scheduling.despite_disabled or run.reason is Reason.ACCESS_REVOKED,
        )
        await self.admission.admit(fallback)
