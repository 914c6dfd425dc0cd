"""What was said before a follow-up, for agents that do not keep a conversation under an id of ours."""

from app.agents.interface import Exchange
from app.definitions.playbooks.placeholders import render
from app.kit.storage.mongo import Database, through_outages
from app.runs.message import message_for
from app.runs.models import Run, State
from app.runs.preparation import placeholder_values
from app.runs.storage.documents import read_run
from app.runs.storage.store import NEWEST_FIRST

MOST_FOLLOW_UPS = 10
BROKE_OFF = "\n\n(This answer was not finished.)"


class Conversations:
    def __init__(self, database: Database) -> None:
        self._runs = database.runs

    async def before(self, run: Run) -> list[Exchange]:
        """The run that began it and the latest follow-ups, oldest first."""
        earlier = await through_outages(lambda: self._runs_before(run)) if run.parent_run_id else []
        return [_exchange(each, run) for each in earlier if each.calls or each.from_caipe]

    async def _runs_before(self, run: Run) -> list[Run]:
        if not (root := await self._runs.find_one({"_id": run.root_run_id}, {"events": False})):
            return []
        follow_ups = {
            "task_id": run.task_id,
            "started_at": {"$gte": root["started_at"]},  # keeps the search off the task's older runs
            "root_run_id": run.root_run_id,
            "_id": {"$nin": [run.run_id, run.root_run_id]},
            "response_full": {"$ne": None},
        }
        latest = self._runs.find(follow_ups, {"events": False}, sort=NEWEST_FIRST, limit=MOST_FOLLOW_UPS)
        return [read_run(each) for each in [root, *reversed(await latest.to_list(None))]]


def _exchange(earlier: Run, run: Run) -> Exchange:
    """What was really sent: a playbook may have gone on to a step that was never allowed to run."""
    sent, attempt = earlier, earlier.last_attempt_sent
    if attempt and earlier.playbook:
        sent = earlier.changed(step=attempt.step)
        sent = sent.changed(request_prompt=render(sent.current_step.prompt, placeholder_values(sent)))
    answer = earlier.response_full or "(no answer)"
    whole = (attempt or earlier).state is State.SUCCESS or not earlier.response_full
    return Exchange(message_for(sent), answer if whole else f"{answer}{BROKE_OFF}", _bookmark(earlier, run))


def _bookmark(earlier: Run, run: Run) -> str | None:
    """It means nothing to another agent, should the task have been given one since."""
    if not earlier.calls:
        return None
    call = earlier.calls[-1]
    agent = earlier.steps[earlier.attempts[call.attempt].step].dynamic_agent_id
    return call.bookmark if agent == run.current_step.dynamic_agent_id else None
