"""Giving a run its steps, beginning each, and going on to the next."""

import json
from collections.abc import Collection
from datetime import datetime, timedelta

from app.agents.stored_events import final_event
from app.agents.text import CUT_MARK, shorten
from app.definitions.playbooks.models import Version
from app.definitions.playbooks.placeholders import TooLong, paths_in, reaches
from app.definitions.playbooks.steps import Step
from app.expressions.syntax import Path, paths_read
from app.kit.fields import pick, without_nulls
from app.runs.events import correlation
from app.runs.machine import approvals
from app.runs.machine._change import change, change_attempt, change_step
from app.runs.machine.lifecycle import finish, open_attempt
from app.runs.models import Previous, Reason, Run, State
from app.runs.names import filled, filled_arguments
from app.runs.steps import AgentStep, EventStep, EventWait, RunStep, ToolStep, is_prompted
from app.senders.json_text import as_json

LARGEST_STEP_RESULT_BYTES = 128 * 2**10
LONGEST_GATE_MESSAGE_BYTES = 16 * 2**10


def load_playbook(run: Run, version: Version, *, read_only: bool = False, url: str | None = None) -> Run:
    """From here on the run has its own copy, so later versions and resumptions change nothing. Raises BadRequest."""
    definition, given = version.definition, without_nulls(run.plan.inputs)
    version.require_runnable(run.plan.default_agent, given)
    agents = definition.agents(run.plan.default_agent)
    steps = [_step(step, agent, read_only) for step, agent in zip(definition.steps, agents, strict=True)]
    defaults = {name: each.default for name, each in definition.inputs.items() if each.default is not None}
    fallback = run.plan.fallback or definition.fallback
    paths = definition.paths()
    run = change(run, remember=reaches(paths, "previous"))
    if run.plan.remember or reaches(paths, "run"):
        run = change(run, fired_at=run.time, url=url)
    return change(run, playbook=version.ref, steps=steps, inputs=defaults | given, fallback=fallback)


def load_previous(run: Run, success: Run | None) -> Run:
    """A long result is cut. To fail instead would keep `previous` from ever moving on."""
    if success is None:
        return change(run, previous=Previous())
    result = shorten(success.result or "", LARGEST_STEP_RESULT_BYTES)
    output = None if success.output is None else json.dumps(success.output)
    return change(run, previous=Previous(run_id=success.run_id, time=success.time, result=result, output_json=output))


def let_run(run: Run) -> Run:
    return change_step(run, when_held=True)


def skip(run: Run, why: str, now: datetime) -> Run:
    """The step makes no attempt. If it is the last, the run's answer is that of the last step that ran."""
    run = change_step(run, skip_reason=why)
    if run.step + 1 < len(run.steps):
        return _next_step(run)
    if not run.attempts:
        return finish(run, State.SKIPPED, Reason.ALL_STEPS_SKIPPED, f"Every step was skipped. {why}", now)
    if run.calls and (answer := run.response.response_full):  # it was not known to be the final one when it came
        last = run.calls[-1].model_copy(update={"event_count": run.calls[-1].event_count + 1})
        run = change(run, calls=[*run.calls[:-1], last], events=[*run.response.events, final_event(answer)])
    return finish(run, State.SUCCESS, None, None, now)


def at_step(run: Run, index: int) -> Run:
    """With that step's prompt filled in, if it has one of its own. Raises TooLong."""
    run, step = change(run, step=index), run.steps[index]
    if isinstance(step, ToolStep):
        return change(run, request_prompt=f"{step.tool} {as_json(filled_arguments(run, step), indent=2)}")
    if run.plan.playbook and isinstance(step, AgentStep):
        return change(run, request_prompt=filled(run, step.prompt))
    return run


def problem(run: Run) -> str | None:
    """Why the current step cannot begin."""
    step = run.current_step
    if isinstance(step, AgentStep) and not step.dynamic_agent_id:
        return "The task names no agent. Edit it and choose one."
    if not run.plan.playbook:
        return None
    if cut := cut_result(run, paths_in(step.texts, [each.name for each in run.steps[: run.step]])):
        return cut
    try:
        if isinstance(step, AgentStep):
            at_step(run, run.step)
            filled(run, step.approval.message if step.approval else "")
        elif not filled(run, step.wait_for.correlation.value).strip():
            return f"Step {step.name!r}: the correlation value is empty."
    except TooLong as error:
        return f"Step {step.name!r}: {error}."
    except RecursionError:
        return f"Step {step.name!r}: the value of a placeholder is nested too deep."
    return None


def cut_result(run: Run, paths: Collection[Path]) -> str | None:
    """Why the current step cannot read `paths`."""
    for earlier in run.steps[: run.step]:
        whole = ["result"] if earlier.output_json else ["result", "output"]
        if _is_cut(earlier) and any(reaches(paths, "steps", earlier.name, each) for each in whole):
            limit = f"{LARGEST_STEP_RESULT_BYTES // 2**10} KiB"
            limit += " or its server's max_result_bytes" * isinstance(earlier, ToolStep)
            too_long = f"the result of {earlier.name!r} is over {limit}"
            return f"Step {run.current_step.name!r}: {too_long}, so it cannot be quoted whole."
    return None


def needs_payload(run: Run) -> bool:
    """Whether a step that is still to finish would be sent it, or reads it."""
    remaining = run.steps[run.step :]
    paths = paths_in([text for step in remaining for text in step.texts], [])
    paths += [path for step in remaining for each in step.expressions_due for path in paths_read(each)]
    gets_it = run.step_gets_payload and (not run.steps or any(map(is_prompted, remaining)))
    return gets_it or reaches(paths, "payload")


def request_approval(run: Run, default_ttl: timedelta, now: datetime) -> Run:
    """The gate belongs to the attempt that it guards, so that attempt begins here."""
    step = run.agent_step
    assert step.approval
    message = shorten(filled(run, step.approval.message), LONGEST_GATE_MESSAGE_BYTES) or f"May step {step.name!r} run?"
    ttl = timedelta(seconds=step.approval.ttl_seconds) if step.approval.ttl_seconds else default_ttl
    return approvals.ask(open_attempt(at_step(run, run.step), now), message, None, ttl, now)


def begin_wait(run: Run, now: datetime) -> Run:
    """The wait is the step's attempt. The run stays due, since the event may have come already."""
    assert isinstance(run.current_step, EventStep)
    wait = run.current_step.wait_for
    path, value = wait.correlation.path, filled(run, wait.correlation.value).strip()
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


def complete(run: Run, result: str, now: datetime, output_json: str | None = None) -> Run:
    if output_json:
        run = change_step(run, output_json=output_json)
    if run.plan.playbook:
        run = change_step(run, result=shorten(result, LARGEST_STEP_RESULT_BYTES))
    if run.step + 1 == len(run.steps):
        return finish(run, State.SUCCESS, None, None, now)
    return _next_step(change_attempt(run, state=State.SUCCESS, finished_at=now))


def _next_step(run: Run) -> Run:
    return change(
        run, state=State.QUEUED, reason=None, error=None, step=run.step + 1, not_before=None, lease=None, retries=0
    )


def _step(step: Step, agent: str | None, read_only: bool) -> RunStep:
    common = pick(step, ["name", "when", "output_schema"]) | {"dynamic_agent_id": agent}
    if step.wait_for:
        return EventStep(wait_for=step.wait_for, **common)
    common |= pick(step, ["approval", "scope", "for_each", "max_parallel"]) | {"read_only": read_only or step.read_only}
    if step.tool:  # narrowed to its tool, so that no other server is asked
        return ToolStep(tool=step.tool, arguments=step.arguments, tools=[step.tool], **common)
    return AgentStep(prompt=step.prompt, tools=step.tools, **common)


def _is_cut(step: RunStep) -> bool:
    result = step.result or ""
    over_limit = isinstance(step, ToolStep) or len(result.encode()) > LARGEST_STEP_RESULT_BYTES
    return over_limit and result.endswith(CUT_MARK)
