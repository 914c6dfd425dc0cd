"""Giving a run its steps, beginning each, and going on to the next."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from app.agents.text import CUT_MARK, shorten
from app.definitions.playbooks.models import Step, Version
from app.definitions.playbooks.placeholders import TooLong, input_name, names_in, render, result_name
from app.kit.fields import pick, without_nulls
from app.runs.events import correlation
from app.runs.machine import approvals
from app.runs.machine._change import change, change_attempt, change_step
from app.runs.machine.lifecycle import finish, open_attempt
from app.runs.models import Reason, Run, State
from app.runs.steps import AgentStep, EventStep, EventWait, RunStep

LARGEST_STEP_RESULT_BYTES = 128 * 2**10
LONGEST_GATE_MESSAGE_BYTES = 16 * 2**10


def load_playbook(run: Run, version: Version, *, read_only: bool = False) -> Run:
    """From here on the run has its own copy, so later versions and resumptions change nothing. Raises BadRequest."""
    definition, given = version.definition, without_nulls(run.plan.inputs)
    version.require_runnable(run.plan.default_agent, given)
    agents = definition.agents(run.plan.default_agent)
    steps = [_step(step, agent, read_only) for step, agent in zip(definition.steps, agents, strict=True)]
    defaults = {name: each.default for name, each in definition.inputs.items() if each.default is not None}
    fallback = run.plan.fallback or definition.fallback
    return change(run, playbook=version.ref, steps=steps, inputs=defaults | given, fallback=fallback)


def at_step(run: Run, index: int) -> Run:
    """With that step's prompt filled in, if it has one of its own. Raises TooLong."""
    run, step = change(run, step=index), run.steps[index]
    if run.plan.playbook and isinstance(step, AgentStep):
        return change(run, request_prompt=_filled(run, step.prompt))
    return run


def problem(run: Run) -> str | None:
    """Why the current step cannot begin."""
    step = run.current_step
    if isinstance(step, AgentStep) and not step.dynamic_agent_id:
        return "The task names no agent. Edit it and choose one."
    cut = {result_name(each.name): each.name for each in run.steps[: run.step] if _is_cut(each.result)}
    for text in _texts(step):
        if quoted := next((cut[name] for name in names_in(text) if name in cut), None):
            size = LARGEST_STEP_RESULT_BYTES // 2**10
            return f"Step {step.name!r}: the result of {quoted!r} is over {size} KiB, so it cannot be quoted whole."
        try:
            filled = _filled(run, text)
        except TooLong as error:
            return f"Step {step.name!r}: {error}."
        if isinstance(step, EventStep) and not filled.strip():
            return f"Step {step.name!r}: the correlation value is empty."
    return None


def request_approval(run: Run, default_ttl: timedelta, now: datetime) -> Run:
    """The gate belongs to the attempt that it guards, so that attempt begins here."""
    step = run.agent_step
    assert step.approval
    message = shorten(_filled(run, step.approval.message), LONGEST_GATE_MESSAGE_BYTES) or f"May step {step.name!r} run?"
    ttl = timedelta(seconds=step.approval.ttl_seconds) if step.approval.ttl_seconds else default_ttl
    return approvals.ask(open_attempt(at_step(run, run.step), now), message, None, ttl, now)


def begin_wait(run: Run, now: datetime) -> Run:
    """The wait is the step's attempt. The run stays due, since the event may have come already."""
    assert isinstance(run.current_step, EventStep)
    wait = run.current_step.wait_for
    path, value = wait.correlation.path, _filled(run, wait.correlation.value).strip()
    until = now + timedelta(seconds=wait.timeout_seconds)
    run = change_step(run, waiting=EventWait(correlation=correlation(wait.event_type, path, value), until=until))
    # No agent is called, so a follow-up continues in the context of the last one that was.
    run = open_attempt(run, now, run.conversation.execution_context_id)
    error = f"Waiting for an event of type {wait.event_type} whose {path} is {value[:200]!r}."
    return change(run, reason=Reason.WAITING_FOR_EVENT, error=error, not_before=None)


def keep_waiting(run: Run, now: datetime) -> Run:
    """The event has not come: the run sleeps until the step's deadline, or fails if that has passed."""
    assert run.event_wait
    if now < run.event_wait.until:
        return change(run, not_before=run.event_wait.until)
    error = f"Step {run.current_step.name!r}: the event did not come in time."
    return finish(run, State.FAILED, Reason.EVENT_TIMEOUT, error, now)


def note_arrival(run: Run, now: datetime) -> Run:
    """An event has come. The new version stops a worker that has just looked in vain from putting the run to sleep."""
    return change(run, not_before=now) if run.reason is Reason.WAITING_FOR_EVENT else run


def end_wait(run: Run, event_key: str, text: str, now: datetime) -> Run:
    return complete(change_step(run, waiting=None, event_key=event_key), text, now)


def complete(run: Run, result: str, now: datetime) -> Run:
    if run.plan.playbook:
        run = change_step(run, result=shorten(result, LARGEST_STEP_RESULT_BYTES))
    if run.step + 1 == len(run.steps):
        return finish(run, State.SUCCESS, None, None, now)
    run = change_attempt(run, state=State.SUCCESS, finished_at=now)
    return change(
        run, state=State.QUEUED, reason=None, error=None, step=run.step + 1, not_before=None, lease=None, retries=0
    )


def _step(step: Step, agent: str | None, read_only: bool) -> RunStep:
    if step.wait_for:
        return EventStep(name=step.name, dynamic_agent_id=agent, wait_for=step.wait_for)
    own = pick(step, ["name", "prompt", "approval", "scope"])
    return AgentStep(dynamic_agent_id=agent, read_only=read_only or step.read_only, **own)


def _texts(step: RunStep) -> Iterator[str]:
    """Those that can hold placeholders."""
    if isinstance(step, EventStep):
        yield step.wait_for.correlation.value
    else:
        yield from (step.prompt, step.approval.message if step.approval else "")


def _filled(run: Run, text: str) -> str:
    inputs = {input_name(name): value for name, value in run.plan.inputs.items()}
    return render(text, inputs | {result_name(step.name): step.result for step in run.steps[: run.step]})


def _is_cut(result: str | None) -> bool:
    return result is not None and result.endswith(CUT_MARK) and len(result.encode()) > LARGEST_STEP_RESULT_BYTES
