"""The run that a changed definition would have had, in the place and at the time of a past one."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from app.definitions.playbooks.models import Version
from app.definitions.playbooks.store import PlaybookStore
from app.definitions.tasks.models import Task
from app.definitions.tasks.store import TaskStore
from app.definitions.tasks.triggers import InboundTrigger
from app.kit.clock import now
from app.kit.errors import BadRequest, NotFound, OverCapacity
from app.kit.fields import pick, same_json
from app.kit.links import Links
from app.runs.comparisons.models import Comparison
from app.runs.drafts import draft
from app.runs.machine import lifecycle, steps
from app.runs.models import Run, State
from app.runs.storage.successes import Successes
from app.triggers.deliveries.pipeline import DeliveryPipeline, Submission
from app.triggers.rules.trigger_rules import for_stored_delivery


@dataclass(frozen=True)
class Drafts:
    """It stores nothing."""

    tasks: TaskStore
    playbooks: PlaybookStore
    successes: Successes
    pipeline: DeliveryPipeline
    links: Links

    async def rerun(self, comparison: Comparison, past: Run) -> Run:
        """It has finished already if it could not have begun. Raises `OverCapacity` if the sandbox is busy."""
        task, run_id = comparison.task, comparison.rerun_id(past.run_id)
        fields = pick(past.origin, ["scheduled_for", "backfilled"]) | {"fired_at": past.time, "partition": run_id}
        run = draft(task, past.origin.trigger or "manual", run_id, **fields)
        inputs = await self._inputs(task, past)
        if isinstance(inputs, str):
            return lifecycle.finish(run, State.SKIPPED, None, inputs, now())
        run = Run.from_flat(
            run.flat() | {"inputs": inputs, "delivery": past.origin.delivery, "past_run_id": past.run_id}
        )
        if version := comparison.playbook:
            try:
                url = self.links.run(past.run_id)
                run = steps.load_playbook(run, _without_gates(version), read_only=task.read_only, url=url)
            except BadRequest as refusal:
                return lifecycle.abort(run, str(refusal), now())
        if run.needs_previous and past.plan.previous:
            return Run.from_flat(run.flat() | {"previous": past.plan.previous})
        if run.needs_previous:
            return steps.load_previous(run, await self.successes.last(task.id, before=past.started_at))
        return run

    async def _inputs(self, task: Task, past: Run) -> dict[str, Any] | str:
        """Or else why the changed definition would have had no run."""
        if past.origin.payload_expired:
            return "The past run's payload has expired."
        if not (raw := past.origin.delivery):
            return task.inputs | (await self._given_by_hand(past) if past.origin.trigger == "manual" else {})
        if not (isinstance(task.trigger, InboundTrigger) and task.trigger.type == past.origin.trigger):
            return f"The trigger is no longer of the type {past.origin.trigger}."
        drafted = await self.pipeline.draft(for_stored_delivery(task), Submission(raw))
        if isinstance(drafted, Run):
            return drafted.plan.inputs
        if isinstance(drafted.refusal, OverCapacity):
            raise drafted.refusal
        return f"The trigger would have {drafted.kind} this delivery. {drafted.reason}"

    async def _given_by_hand(self, past: Run) -> dict[str, Any]:
        """A run does not record which inputs those were, but they differ from what its definition gave."""
        version = past.plan.playbook and await self.playbooks.version(past.plan.playbook)
        defined = {name: each.default for name, each in version.definition.inputs.items()} if version else {}
        task = await self.tasks.get(past.task_id)
        of_task = task.inputs
        with suppress(NotFound):
            of_task = (await self.tasks.revisions.get(task, past.plan.task_revision or 0)).definition.get("inputs", {})
        defined |= of_task
        return {name: value for name, value in past.plan.inputs.items() if not same_json(value, defined.get(name))}


def _without_gates(version: Version) -> Version:
    ungated = [step.model_copy(update={"approval": None}) for step in version.definition.steps]
    return version.model_copy(update={"definition": version.definition.model_copy(update={"steps": ungated})})
