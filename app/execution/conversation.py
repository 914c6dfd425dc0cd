"""What was said before a follow-up, for agents that do not keep a conversation under an id of ours."""

from app.agents.interface import Exchange
from app.definitions.playbooks.placeholders import render
from app.kit.storage.mongo import Database, through_outages
from app.runs.message import message_for
from app.runs.models import Run, State
from app.runs.preparation import placeholder_values
from app.runs.storage.store import RunStore

MOST_FOLLOW_UPS = 10
BROKE_OFF = "\n\n(This answer was not finished.)"


class Conversations:
    def __init__(self, database: Database) -> None:
        self._runs = RunStore(database)

    async def before(self, run: Run) -> list[Exchange]:
        """The run that began it and the latest follow-ups, oldest first."""
        if not run.conversation.parent_run_id:
            return []
        earlier = await through_outages(lambda: self._runs.conversation(run, MOST_FOLLOW_UPS))
        return [_exchange(each, run) for each in earlier if each.calls or each.from_caipe]


def _exchange(earlier: Run, run: Run) -> Exchange:
    """What was really sent: a playbook may have gone on to a step that was never allowed to run."""
    sent, attempt = earlier, earlier.last_attempt_sent
    if attempt and earlier.plan.playbook:
        sent = earlier.changed(step=attempt.step)
        sent = sent.changed(request_prompt=render(sent.current_step.prompt, placeholder_values(sent)))
    answer = earlier.output.response_full or "(no answer)"
    whole = (attempt or earlier).state is State.SUCCESS or not earlier.output.response_full
    return Exchange(message_for(sent), answer if whole else f"{answer}{BROKE_OFF}", _bookmark(earlier, run))


def _bookmark(earlier: Run, run: Run) -> str | None:
    """It means nothing to another agent, should the task have been given one since."""
    if not earlier.calls:
        return None
    call = earlier.calls[-1]
    agent = earlier.steps[earlier.attempts[call.attempt].step].dynamic_agent_id
    return call.remote_task_id if agent == run.current_step.dynamic_agent_id else None
