"""What was said before a follow-up, for agents that do not keep a conversation under an id of ours."""

from dataclasses import dataclass

from app.agents.interface import Exchange
from app.kit.storage.mongo import through_outages
from app.runs.machine.steps import at_step
from app.runs.message import message_for
from app.runs.models import Run, State
from app.runs.storage.store import RunStore

MOST_FOLLOW_UPS = 10
BROKE_OFF = "\n\n(This answer was not finished.)"


@dataclass(frozen=True)
class Conversations:
    runs: RunStore

    async def before(self, run: Run) -> list[Exchange]:
        """The run that began it and the latest follow-ups, oldest first."""
        if not run.conversation.parent_run_id:
            return []
        earlier = await through_outages(lambda: self.runs.conversation(run, MOST_FOLLOW_UPS))
        return [_exchange(each, run) for each in earlier if each.calls or each.from_caipe]


def _exchange(earlier: Run, run: Run) -> Exchange:
    """What was really sent: a playbook may have gone on to a step that was never allowed to run."""
    attempt, response = earlier.last_attempt_sent, earlier.output.response_full
    sent = at_step(earlier, attempt.step) if attempt else earlier
    if response and (attempt or earlier).state is not State.SUCCESS:
        response += BROKE_OFF
    # A remote task means nothing to another agent, should the task have been given one since.
    same_agent = attempt and sent.current_step.dynamic_agent_id == run.current_step.dynamic_agent_id
    remote_task_id = earlier.calls[-1].remote_task_id if same_agent else None
    return Exchange(message_for(sent), response or "(no answer)", remote_task_id)
