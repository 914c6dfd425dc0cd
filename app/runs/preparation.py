"""What a playbook's run needs before an attempt: its steps, the step's prompt, and perhaps an approval."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from app.approvals import rules as approvals
from app.clock import now
from app.errors import BadRequest
from app.playbooks.library import Library
from app.playbooks.models import Version
from app.playbooks.placeholders import TooLong, input_name, render, result_name
from app.runs.lifecycle import finish
from app.runs.models import Reason, Run, RunStep, State
from app.tasks.models import Task


@dataclass(frozen=True)
class Preparation:
    library: Library
    approval_ttl: timedelta

    async def prepare(self, run: Run, task: Task) -> Run:
        """The run itself when it needs nothing. Otherwise as it should be stored: ready, waiting or failed."""
        if run.playbook is None or run.open_attempt:
            return run
        try:
            if not run.steps:
                version = await self.library.resolve(run.playbook, task.owner_id)
                version.require_runnable(run.default_agent, run.inputs)
                run = with_steps(run, version)
            return at_step(run, self.approval_ttl, now())
        except BadRequest as refusal:
            return finish(run, State.FAILED, Reason.CANNOT_RUN, str(refusal), now())
        except TooLong as error:
            return finish(run, State.FAILED, Reason.CANNOT_RUN, f"Step {run.current_step.name!r}: {error}.", now())


def with_steps(run: Run, version: Version) -> Run:
    """From here on the run has its own copy, so later versions and resumptions change nothing."""
    definition = version.definition
    agents = definition.agents(run.default_agent)
    defaults = {name: each.default for name, each in definition.inputs.items() if each.default is not None}
    return run.changed(
        playbook=version.ref,
        steps=[
            RunStep(**vars(step) | {"dynamic_agent_id": agent})
            for step, agent in zip(definition.steps, agents, strict=True)
        ],
        inputs=defaults | run.inputs,
        fallback=run.fallback or definition.fallback,
    )


def placeholder_values(run: Run) -> dict[str, object]:
    inputs = {input_name(name): value for name, value in run.inputs.items()}
    return inputs | {result_name(step.name): step.result for step in run.steps[: run.step]}


def at_step(run: Run, approval_ttl: timedelta, moment: datetime) -> Run:
    step, values = run.current_step, placeholder_values(run)
    if (prompt := render(step.prompt, values)) != run.request_prompt:
        run = run.changed(request_prompt=prompt)
    if step.approval is None or run.retries:  # an approval covers the automatic retries of its attempt
        return run
    ttl = timedelta(seconds=step.approval.ttl_seconds) if step.approval.ttl_seconds else approval_ttl
    return approvals.open_gate(run, render(step.approval.message, values), ttl, moment)
