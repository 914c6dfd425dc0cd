"""The runs that have a step which waits for an event. A workspace of None stands for all."""

from datetime import timedelta
from typing import NamedTuple

from app.kit.clock import now
from app.kit.fields import without_nulls
from app.runs.models import Reason, State
from app.runs.storage.indexes import HAS_LISTENED, LISTENING, RunCollection

LISTENS_AFTER_FAILING = timedelta(days=30)  # in case it is resumed


class Listener(NamedTuple):
    workspace: str
    path: str  # of the value in the event by which the step recognises it


class ListenerStore(RunCollection):
    async def of_type(self, event_type: str, workspace: str | None) -> set[Listener]:
        """The steps that wait for this type of event, or will, or would if their run were resumed."""
        resumable = HAS_LISTENED | {
            "state": {"$in": [State.FAILED, State.NEEDS_REVIEW]},
            "finished_at": {"$gt": now() - LISTENS_AFTER_FAILING},
        }
        query = {"$or": [which | without_nulls({"workspace": workspace}) for which in (LISTENING, resumable)]}
        return {
            Listener(run["workspace"], wait["correlation"]["path"])
            async for run in self._runs.find(query, ["workspace", "step", "steps.wait_for"])
            for step in run["steps"][run["step"] :]
            if (wait := step.get("wait_for")) and wait["event_type"] == event_type
        }

    async def waiting(self, correlations: list[str], workspace: str | None) -> list[str]:
        """The ids of the runs that wait for one of these now."""
        waiting = {"reason": Reason.WAITING_FOR_EVENT, "awaited.correlation": {"$in": correlations}}
        query = LISTENING | waiting | without_nulls({"workspace": workspace})
        return [run["_id"] async for run in self._runs.find(query, ["_id"])]
