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
    status = "warn" if idle or whole.flaws else "ok"
    return ack.model_copy(update={"ack_status": status, "ack_detail": detail, "tools": names})


def _patterns(step: Step | None) -> list[str] | None:
    if step is None:
        return None
    return [step.tool] if step.tool else step.tools
