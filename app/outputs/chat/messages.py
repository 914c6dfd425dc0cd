"""What a task's chat thread says. Pure."""

from dataclasses import dataclass, field
from typing import Any, Literal

from app.definitions.tasks.models import Ack, Task
from app.definitions.tasks.triggers import CronTrigger
from app.runs.models import Run, State


@dataclass(frozen=True)
class Message:
    message_id: str
    role: Literal["user", "assistant"]
    kind: str
    content: str
    metadata: dict[str, Any] = field(default_factory=dict)


def introduction(task: Task, ack: Ack) -> list[Message]:
    facts = [f"Task: {task.name} ({task.id})", f"Trigger: {task.trigger.type}"]
    if isinstance(task.trigger, CronTrigger):
        facts.append(f"Schedule: `{task.trigger.schedule}` ({task.trigger.timezone})")
    intent = "\n".join([*facts, "", "Prompt:", task.prompt])
    check = f"Pre-flight: {ack.ack_status.upper()}.\n{ack.ack_detail}\n\n{ack.dry_run_summary}".rstrip()
    return [
        Message(f"task:{task.id}:creation_intent", "user", "creation_intent", intent, {"created_via": "form"}),
        Message(
            f"task:{task.id}:preflight_ack:{ack.ack_at}",
            "assistant",
            "preflight_ack",
            check,
            {"ack_payload": ack.model_dump()},
        ),
    ]


def exchange(run: Run) -> list[Message]:
    about = {"run_id": run.run_id, "execution_context_id": run.conversation.execution_context_id}
    request = run.request_prompt or ""
    if run.conversation.parent_run_id:
        about["parent_run_id"] = run.conversation.parent_run_id
        transport = run.conversation.follow_up_transport or "follow-up"
        request = f"{transport[0].upper()}{transport[1:]} Follow-up: {run.conversation.follow_up_text}"
    if run.state is State.SUCCESS:
        kind, response = "run_response", run.output.response_full or ""
    else:
        kind, response = "run_error", f"Run failed: {run.error}"
    return [
        Message(f"run:{run.run_id}:request", "user", "run_request", request, about),
        Message(f"run:{run.run_id}:response", "assistant", kind, response, about | {"run_status": run.state.status}),
    ]
