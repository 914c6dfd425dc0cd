"""New runs, as each trigger hands them to admission. They keep the task's definition as it is at that moment."""

import uuid
from dataclasses import dataclass
from typing import Any

from app.definitions.tasks.models import Task
from app.kit.clock import now
from app.kit.conversations import chat_thread_id, derived_id
from app.kit.fields import pick
from app.runs.models import Run, RunStep, RunTrigger, State, new_version
from app.runs.partitions import partition_of


def draft(task: Task, trigger: RunTrigger, run_id: str | None = None, **fields: Any) -> Run:
    run_id = run_id or str(uuid.uuid4())
    moment = now()
    defaults = {
        "run_id": run_id,
        "task_id": task.id,
        "task_name": task.name,
        "owner_id": task.owner_id,
        "workspace": task.workspace,
        "partition": partition_of(task),
        "state": State.QUEUED,
        "trigger": trigger,
        "trigger_id": None if trigger == "manual" else task.id,
        "queued_at": moment,
        "started_at": moment,
        "inputs": task.inputs,
        "default_agent": task.dynamic_agent_id,
        "fallback": task.fallback,
        "root_run_id": run_id if task.trigger.type == "webhook" else None,
        "execution_context_id": derived_id("webhook" if task.trigger.type == "webhook" else "run", task.id, run_id),
        "version": new_version(),
    }
    step = RunStep(name="run", dynamic_agent_id=task.dynamic_agent_id, read_only=task.read_only)
    work = {"playbook": task.playbook} if task.playbook else {"steps": [step], "request_prompt": task.prompt}
    return Run.from_flat(defaults | work | fields)


def renamed(run: Run, run_id: str) -> Run:
    """The draft under another id, with the fields that derive from it."""
    if run.conversation.root_run_id != run.run_id:
        return run.changed(run_id=run_id)
    return run.changed(
        run_id=run_id, root_run_id=run_id, execution_context_id=derived_id("webhook", run.task_id, run_id)
    )


def manual_run(task: Task, by: str, run_id: str | None = None, inputs: dict[str, Any] | None = None) -> Run:
    return draft(
        task, "manual", run_id, requested_by=by, despite_disabled=not task.enabled, inputs=task.inputs | (inputs or {})
    )


@dataclass(frozen=True)
class FollowUp:
    text: str
    user: str | None
    transport: str | None
    caipe_wording: bool = True  # which repeats the task's order before the text


def follow_up_step(parent: Run) -> RunStep:
    """The conversation that a follow-up continues is that of the parent's latest call."""
    called = [parent.steps[attempt.step]] if (attempt := parent.last_attempt_sent) else []
    latest = next((step for step in (*called, *parent.steps) if not step.wait_for), parent.steps[0])
    return RunStep(name="follow-up", **pick(latest, ["dynamic_agent_id", "read_only", "scope"]))


def conversation_of(parent: Run) -> str | None:
    """An attempt that stopped at its gate has a context of its own, in which nothing was said."""
    return (
        attempt.execution_context_id
        if (attempt := parent.last_attempt_sent)
        else parent.conversation.execution_context_id
    )


def follow_up_run(task: Task, trigger: RunTrigger, parent: Run, follow_up: FollowUp) -> Run:
    origin = (
        f"{follow_up.transport or 'follow-up'}, from {follow_up.user or 'operator'}, in reply to run {parent.run_id}"
    )
    step = RunStep(name="follow-up", dynamic_agent_id=task.dynamic_agent_id, read_only=task.read_only)
    if (parent.plan.playbook or task.playbook) and parent.steps:
        step = follow_up_step(parent)
    as_in_caipe = follow_up.caipe_wording and not (parent.plan.playbook or task.playbook)
    return draft(
        task,
        trigger,
        playbook=None,
        inputs={},
        steps=[step],
        request_prompt=f"{task.prompt}\n\nOperator follow-up ({origin}):\n{follow_up.text}"
        if as_in_caipe
        else follow_up.text,
        requested_by=follow_up.user,
        partition=parent.scheduling.partition or partition_of(task),
        parent_run_id=parent.run_id,
        root_run_id=parent.conversation.root_run_id or parent.run_id,
        follow_up_text=follow_up.text,
        follow_up_transport=follow_up.transport,
        execution_context_id=conversation_of(parent) or chat_thread_id(task.id),
        metered_bytes=len(follow_up.text.encode()),
    )
