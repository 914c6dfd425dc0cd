"""What an agent's client is told of the call that a run has under way."""

from dataclasses import dataclass
from functools import partial

from app.agents.interface import AgentCall, Exchange, Owner
from app.agents.output import ExpectedOutput
from app.definitions.tasks.models import Task
from app.expressions.sandbox import Sandbox
from app.kit.ids import derived_id
from app.kit.storage.mongo import through_outages
from app.runs.machine.approvals import answer_due
from app.runs.machine.steps import LARGEST_STEP_RESULT_BYTES, at_step
from app.runs.message import message_for
from app.runs.models import Run, State
from app.runs.storage.store import RunStore

MOST_FOLLOW_UPS = 10
BROKE_OFF = "\n\n(This answer was not finished.)"


@dataclass(frozen=True)
class CallBuilder:
    runs: RunStore
    system_email: str
    sandbox: Sandbox

    def owner_of(self, task: Task) -> str:
        return task.owner_id or self.system_email

    def build(self, run: Run, task: Task) -> AgentCall:
        """Without the message: a cancellation needs none, and must work even if none can be made."""
        step, output = run.agent_step, None
        if step.output_schema is not None:
            output = ExpectedOutput(step.output_schema, LARGEST_STEP_RESULT_BYTES, self.sandbox, run.workspace, task.id)
        return AgentCall(
            agent_id=step.dynamic_agent_id or "",
            owner=Owner(self.owner_of(task), task.owner_sub, step.scope),
            conversation_id=run.attempts[-1].execution_context_id,
            trace_id=task.id,
            message="",
            answer=answer_due(run),
            remote_task_id=run.latest_call.remote_task_id if run.latest_call else None,
            earlier=partial(self._said_before, run),
            traceparent=run.origin.traceparent,
            fresh_token=bool(run.plan.playbook or run.approvals),
            run_id=run.run_id,
            output=output,
            message_id=derived_id("message", run.key, len(run.attempts) - 1, len(run.calls)),
        )

    async def earlier_runs(self, run: Run) -> list[Run]:
        """For an agent that keeps no conversation: the run that began it and the latest follow-ups, oldest first."""
        if not run.conversation.parent_run_id:
            return []
        earlier = await through_outages(lambda: self.runs.conversation(run, MOST_FOLLOW_UPS))
        return [each for each in earlier if each.calls or each.from_caipe]

    async def _said_before(self, run: Run) -> list[Exchange]:
        return [exchange_of(each, run) for each in await self.earlier_runs(run)]


def exchange_of(earlier: Run, run: Run) -> Exchange:
    """What was really sent: a playbook may have gone on to a step that was never allowed to run."""
    call, attempt = earlier.last_call_sent, earlier.last_attempt_sent
    sent = at_step(earlier, attempt.step) if attempt else earlier
    response = sent.current_step.result if call and call is not earlier.calls[-1] else earlier.response.response_full
    if response and (attempt or earlier).state is not State.SUCCESS:
        response += BROKE_OFF
    # A remote task means nothing to another agent, should the task have been given one since.
    same_agent = attempt and sent.current_step.dynamic_agent_id == run.current_step.dynamic_agent_id
    remote_task_id = call.remote_task_id if call and same_agent else None
    return Exchange(message_for(sent), response or "(no answer)", remote_task_id)
