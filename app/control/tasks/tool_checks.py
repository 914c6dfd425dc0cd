"""The part of a task's check that says which tools its runs will really have."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from app.agents.directory import Directory
from app.agents.interface import CallError, Owner
from app.agents.tools.grants import unmatched
from app.agents.tools.survey import Survey
from app.definitions.playbooks.steps import Step
from app.definitions.tasks.models import Ack, Task
from app.expressions.fields import unknown_field


async def with_tools(
    ack: Ack, task: Task, steps: Sequence[tuple[Step | None, str]], directory: Directory, owner: Owner, seconds: float
) -> Ack:
    """`steps` are those that call an agent, each with its name. A task without a playbook has the one step None."""
    surveys = []
    for step, agent in steps:
        read_only = task.read_only or bool(step and step.read_only)
        tools = directory.tools_of(agent).narrowed(task.tools).narrowed(_patterns(step), read_only=read_only)
        surveys.append(tools.survey(owner, seconds))
    try:
        found = await asyncio.gather(*surveys)
    except CallError as error:
        return Ack(ack_status="warn" if error.probe.usable is None else "failed", ack_detail=error.probe.detail)

    for (step, agent), survey in zip(steps, found, strict=True):
        if step and step.tool and (problem := _why_not_callable(step, agent, survey)):
            return Ack(ack_status="failed", ack_detail=f"Step {step.name!r}: {problem}")

    whole = Survey.merged(found)
    names = [tool.name for tool in whole.tools]
    idle = unmatched(task.tools or (), names)
    for (step, _), survey in zip(steps, found, strict=True):
        idle += unmatched(_patterns(step) or (), [tool.name for tool in survey.tools])
    whole = replace(whole, unmatched_patterns=[*dict.fromkeys(idle)])
    if not (names or whole.problems):
        return ack
    detail = " ".join([ack.ack_detail, whole.summary, *whole.problems])
    # The operator's own patterns are not the owner's to mend, and may be for a later release of a server.
    status = "warn" if idle or whole.flaws else ack.ack_status
    return ack.model_copy(update={"ack_status": status, "ack_detail": detail, "tools": names})


def _patterns(step: Step | None) -> list[str] | None:
    if step is None:
        return None
    return [step.tool] if step.tool else step.tools


def _why_not_callable(step: Step, agent: str, survey: Survey) -> str | None:
    """Only the arguments' names can be known before a run."""
    if not (tool := next((each for each in survey.tools if each.name == step.tool), None)):
        return f"agent '{agent}' has no tool {step.tool} for this task."
    given, required = step.arguments or {}, tool.schema.get("required")
    for name in given:
        if problem := unknown_field(tool.schema, ("arguments", name), 1):
            return f"for {step.tool}, {problem}"
    missing = [name for name in required if str(name) not in given] if isinstance(required, list) else []
    return f"{step.tool} needs the argument {str(missing[0])[:100]!r}." if missing else None
