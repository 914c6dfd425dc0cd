"""New runs, as each trigger hands them to admission. They keep the task's definition as it is at that moment."""

import uuid
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from app.definitions.tasks.models import Task
from app.kit.clock import now
from app.kit.fields import pick
from app.kit.ids import chat_thread_id, derived_id, digest
from app.runs.models import Run, RunTrigger, State, new_version
from app.runs.steps import AgentStep

NO_KEY = "null"


def partition_of(task: Task, key: str = NO_KEY) -> str:
    """Runs of different partitions may go side by side. `key` is the value of the task's expression, as JSON."""
    return f"{task.id}/{digest(task.concurrency.key)}/{digest(key)}" if task.concurrency else task.id


def draft(task: Task, trigger: RunTrigger, run_id: str | None = None, **fields: Any) -> Run:
    run_id = run_id or str(uuid.uuid4())
    moment = now()
    defaults = {
        "run_id": run_id,
        "task_id": task.id,
        "task_name": task.name,
        "task_revision": task.revision_number,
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
        "tools": task.tools,
        "root_run_id": run_id if task.trigger.type == "webhook" else None,
        "execution_context_id": derived_id("webhook" if task.trigger.type == "webhook" else "run", task.id, run_id),
        "version": new_version(),
    }
    step = AgentStep(name="run", **pick(task, ["dynamic_agent_id", "read_only", "output_schema"]))
    own = {"steps": [step], "request_prompt": task.prompt, "remember": task.remember}
    work = {"playbook": task.playbook} if task.playbook else own
    return Run.from_flat(defaults | work | fields)


def claimed(run: Run, key: str, run_id: str) -> Run:
    """The draft with its delivery's key, under the id that holds that key."""
    fields = {"trigger_instance_id": key, "run_id": run_id}
    if run.conversation.root_run_id == run.run_id:
        fields |= {"root_run_id": run_id, "execution_context_id": derived_id("webhook", run.task_id, run_id)}
    return Run.from_flat(run.flat() | fields)


def traced(run: Run, traceparent: str | None) -> Run:
    return Run.from_flat(run.flat() | {"traceparent": traceparent}) if traceparent else run


def manual_run(task: Task, by: str, run_id: str | None = None, inputs: dict[str, Any] | None = None) -> Run:
    return draft(
        task, "manual", run_id, requested_by=by, despite_disabled=not task.enabled, inputs=task.inputs | (inputs or {})
    )


@dataclass(frozen=True)
class FollowUp:
    text: str
    user: str | None
    transport: str | None
    caipe_wording: bool = True  # which repeats the task's prompt before the text


def follow_up_step(parent: Run) -> AgentStep:
    """The conversation that a follow-up continues is that of the parent's latest call.

    A follow-up passes no gate, so it has the tools only of a step that has none, and whose prompt was sent.
    """
    called = [parent.steps[attempt.step]] if (attempt := parent.last_attempt_sent) else []
    step = next((each for each in (*called, *parent.steps) if isinstance(each, AgentStep)), None)
    if step is None:
        return AgentStep(name="follow-up", dynamic_agent_id=parent.steps[0].dynamic_agent_id, tools=[])
    tools = step.tools if (called or not parent.plan.playbook) and not step.approval else []
    return AgentStep(name="follow-up", tools=tools, **pick(step, ["dynamic_agent_id", "read_only", "scope"]))


def follow_up_context(parent: Run) -> str | None:
    """An attempt that stopped at its gate has a context of its own, in which nothing was said."""
    return (parent.last_attempt_sent or parent.conversation).execution_context_id


def follow_up_run(
    task: Task,
    trigger: RunTrigger,
    parent: Run,
    follow_up: FollowUp,
    named_agents: Container[str],
    run_id: str | None = None,
) -> Run:
    step = AgentStep(name="follow-up", dynamic_agent_id=task.dynamic_agent_id, read_only=task.read_only)
    prompt = follow_up.text
    if parent.plan.playbook or task.playbook:
        step = follow_up_step(parent) if parent.steps else step.model_copy(update={"tools": []})
    elif follow_up.caipe_wording and (task.dynamic_agent_id or "") not in named_agents:  # for CAIPE's own agents
        sender = f"{follow_up.transport or 'follow-up'}, from {follow_up.user or 'operator'}"
        prompt = f"{task.prompt}\n\nOperator follow-up ({sender}, in reply to run {parent.run_id}):\n{prompt}"
    return draft(
        task,
        trigger,
        run_id,
        playbook=None,
        inputs={},
        remember=False,
        steps=[step],
        request_prompt=prompt,
        requested_by=follow_up.user,
        partition=parent.scheduling.partition or partition_of(task),
        parent_run_id=parent.run_id,
        root_run_id=parent.conversation.root_run_id or parent.run_id,
        follow_up_text=follow_up.text,
        follow_up_transport=follow_up.transport,
        execution_context_id=follow_up_context(parent) or chat_thread_id(task.id),
        metered_bytes=len(follow_up.text.encode()),
    )
