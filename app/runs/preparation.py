"""What a run needs before an attempt: a playbook's steps, a prompt, an approval, an event, a parent's context."""

from collections.abc import Container
from dataclasses import dataclass
from datetime import datetime, timedelta

from app.definitions.playbooks.library import Library
from app.definitions.playbooks.models import Version
from app.definitions.playbooks.placeholders import TooLong, input_name, render, result_name
from app.definitions.tasks.models import Task
from app.kit.clock import now
from app.kit.errors import BadRequest
from app.kit.fields import without_nulls
from app.runs.drafts import conversation_of, follow_up_step
from app.runs.events.waits import Waits, begin_wait
from app.runs.machine import approvals
from app.runs.machine.lifecycle import finish
from app.runs.models import Reason, Run, RunStep, State
from app.runs.storage.store import RunStore


@dataclass(frozen=True)
class Preparation:
    library: Library
    runs: RunStore
    waits: Waits
    approval_ttl: timedelta
    named_agents: Container[str]

    async def prepare(self, run: Run, task: Task) -> Run:
        """The run itself when it needs nothing. Otherwise as it should be stored: ready, waiting or failed."""
        if run.conversation.parent_run_id and not run.attempts:
            return await self._in_parents_context(run, run.conversation.parent_run_id)
        if run.awaited:
            return await self.waits.look(run, run.awaited)
        if run.plan.playbook is None or run.open_attempt:
            return run
        try:
            if not run.steps:
                version = await self.library.resolve(run.plan.playbook, task.owner_id)
                run = with_steps(run, version, read_only=task.read_only and run.origin.trigger != "fallback")
            return at_step(run, self.approval_ttl, now())
        except BadRequest as refusal:
            return finish(run, State.FAILED, Reason.CANNOT_RUN, str(refusal), now())
        except TooLong as error:
            return finish(run, State.FAILED, Reason.CANNOT_RUN, f"Step {run.current_step.name!r}: {error}.", now())

    async def _in_parents_context(self, run: Run, parent_run_id: str) -> Run:
        """A parent that had not finished when the follow-up arrived may have moved to a fresh context since."""
        parent = await self.runs.find(parent_run_id)
        if parent and parent.attempts and (context := conversation_of(parent)) != run.conversation.execution_context_id:
            run = run.changed(execution_context_id=context, steps=[follow_up_step(parent)])
        # CAIPE's wording repeats the task's order, and is for CAIPE's own agents alone.
        if (
            run.current_step.dynamic_agent_id in self.named_agents
            and run.request_prompt != run.conversation.follow_up_text
        ):
            run = run.changed(request_prompt=run.conversation.follow_up_text)
        return run


def with_steps(run: Run, version: Version, *, read_only: bool = False) -> Run:
    """From here on the run has its own copy, so later versions and resumptions change nothing. Raises BadRequest."""
    definition, given = version.definition, without_nulls(run.plan.inputs)
    version.require_runnable(run.plan.default_agent, given)
    agents = definition.agents(run.plan.default_agent)
    defaults = {name: each.default for name, each in definition.inputs.items() if each.default is not None}
    return run.changed(
        playbook=version.ref,
        steps=[
            RunStep(**vars(step) | {"dynamic_agent_id": agent, "read_only": read_only or step.read_only})
            for step, agent in zip(definition.steps, agents, strict=True)
        ],
        listens=any(step.wait_for for step in definition.steps),
        inputs=defaults | given,
        fallback=run.plan.fallback or definition.fallback,
    )


def placeholder_values(run: Run) -> dict[str, object]:
    inputs = {input_name(name): value for name, value in run.plan.inputs.items()}
    return inputs | {result_name(step.name): step.result for step in run.steps[: run.step]}


def at_step(run: Run, approval_ttl: timedelta, moment: datetime) -> Run:
    step, values = run.current_step, placeholder_values(run)
    if wait := step.wait_for:
        return begin_wait(run, wait, render(wait.correlation.value, values), moment)
    if (prompt := render(step.prompt, values)) != run.request_prompt:
        run = run.changed(request_prompt=prompt)
    if step.approval is None or run.scheduling.retries:  # an approval covers the automatic retries of its attempt
        return run
    ttl = timedelta(seconds=step.approval.ttl_seconds) if step.approval.ttl_seconds else approval_ttl
    return approvals.open_gate(run, render(step.approval.message, values), ttl, moment)
