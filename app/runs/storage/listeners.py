"""The runs that have a step which waits for an event. A workspace of None stands for all."""

from typing import NamedTuple

from app.kit.clock import now
from app.kit.storage.mongo import Database, Document
from app.runs.models import Reason, new_version
from app.runs.storage.indexes import LISTENING, runs_collection


class Listener(NamedTuple):
    workspace: str
    path: str  # of the value in the event by which the step recognises it


class ListenerStore:
    def __init__(self, database: Database) -> None:
        self._runs = runs_collection(database)

    async def of_type(self, event_type: str, workspace: str | None) -> set[Listener]:
        """The steps that wait for this type of event, or will."""
        return {
            Listener(run["workspace"], wait["correlation"]["path"])
            async for run in self._runs.find(_listening(workspace), ["workspace", "step", "steps.wait_for"])
            for step in run["steps"][run["step"] :]
            if (wait := step.get("wait_for")) and wait["event_type"] == event_type
        }

    async def tasks_waiting(self, correlations: list[str], workspace: str | None) -> list[str]:
        return await self._runs.distinct("task_id", _waiting(correlations, workspace))

    async def make_due(self, correlations: list[str], workspace: str | None) -> None:
        # The new version stops a worker that has just looked in vain from putting the run back to sleep.
        due = {"not_before": now(), "version": new_version()}
        await self._runs.update_many(_waiting(correlations, workspace), {"$set": due})


def _listening(workspace: str | None) -> Document:
    return LISTENING if workspace is None else LISTENING | {"workspace": workspace}


def _waiting(correlations: list[str], workspace: str | None) -> Document:
    return _listening(workspace) | {"reason": Reason.WAITING_FOR_EVENT, "awaited.correlation": {"$in": correlations}}
