"""What an agent's client is told of the call that a run has under way."""

from dataclasses import dataclass
from functools import partial

from app.agents.interface import AgentCall, Owner
from app.definitions.tasks.models import Task
from app.execution.conversation import Conversations
from app.kit.ids import derived_id
from app.runs.machine.approvals import answer_due
from app.runs.models import Run


@dataclass(frozen=True)
class Calls:
    system_email: str
    conversations: Conversations

    def owner_of(self, task: Task) -> str:
        return task.owner_id or self.system_email

    def of(self, run: Run, task: Task) -> AgentCall:
        """Without the message: a cancellation needs none, and must work even if none can be made."""
        step = run.agent_step
        return AgentCall(
            agent_id=step.dynamic_agent_id or "",
            owner=Owner(self.owner_of(task), task.owner_sub, step.scope),
            conversation_id=run.attempts[-1].execution_context_id,
            trace_id=task.id,
            message="",
            answer=answer_due(run),
            remote_task_id=run.latest_call.remote_task_id if run.latest_call else None,
            earlier=partial(self.conversations.before, run),
            traceparent=run.origin.traceparent,
            fresh_token=bool(run.plan.playbook or run.approvals),
            run_id=run.run_id,
            message_id=derived_id("message", run.run_id, len(run.attempts) - 1, len(run.calls)),
        )
