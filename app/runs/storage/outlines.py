"""Outlines of the newest runs, for charts and for lists of tasks. Many tasks take one query."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel, Field

from app.kit.identity.access import Visible
from app.kit.storage.mongo import Document, aggregate
from app.runs.models import State
from app.runs.storage.indexes import FROM_CAIPE, NEWEST_FIRST, RunCollection

FIELDS = ["status", "state", "reason", "trigger", "playbook", "started_at", "finished_at", "attempts.running_seconds"]
FAILED = {"$or": [{"state": State.FAILED}, FROM_CAIPE | {"status": "failed"}]}
# Neither a fallback nor a run in review, whose outcome is unknown, says whether the task works.
DECIDED = {
    "status": {"$in": ["success", "failed"]},
    "state": {"$ne": State.NEEDS_REVIEW},
    "trigger": {"$ne": "fallback"},
}
READS_PER_LOOKUP = 5  # looking up one task's runs costs at least as much as reading this many in a row


class RunOutline(BaseModel):
    state: str
    started_at: datetime
    seconds: float | None = Field(description="What a finished run took, without the time in which it waited.")
    trigger: str | None = Field(None, exclude=True)
    has_playbook: bool = Field(False, exclude=True)


class OutlineStore(RunCollection):
    async def newest(self, since: datetime, limit: int, visible: Visible | None) -> list[RunOutline]:
        return _outlines(await self._by_start(visible, {"started_at": {"$gte": since}}, FIELDS, limit))

    async def newest_of_each(self, task_ids: Sequence[str], limit: int) -> dict[str, list[RunOutline]]:
        return {task_id: _outlines(runs) for task_id, runs in (await self._look_up(task_ids, {}, limit)).items()}

    async def failing(self, task_ids: Sequence[str]) -> dict[str, str | None]:
        """The tasks that have failed since they last succeeded, each with the latest failure's reason."""
        last = await self._look_up(await self._may_have_failed(task_ids), DECIDED, 1)
        return {task_id: run.get("reason") for task_id in last for run in last[task_id] if run["status"] == "failed"}

    async def _may_have_failed(self, task_ids: Sequence[str]) -> Sequence[str]:
        """Where failures are few, reading them all is cheaper than looking up every task."""
        most = READS_PER_LOOKUP * len(task_ids)
        failures = await self._runs.find(FAILED, ["task_id"], limit=most + 1, batch_size=most + 1).to_list(None)
        return task_ids if len(failures) > most else list({each["task_id"] for each in failures} & set(task_ids))

    async def _look_up(self, task_ids: Sequence[str], which: Document, limit: int) -> dict[str, list[Document]]:
        newest = [{"$match": which}, {"$sort": dict(NEWEST_FIRST)}, {"$limit": limit}]
        join = {"from": self._runs.name, "localField": "task_id", "foreignField": "task_id", "as": "runs"}
        pipeline: list[Document] = [
            # A pipeline needs a document to start from. These three stages turn any one into a row for each task.
            {"$limit": 1},
            {"$project": {"task_id": {"$literal": list(task_ids)}}},
            {"$unwind": "$task_id"},
            {"$lookup": join | {"pipeline": [*newest, {"$project": dict.fromkeys(FIELDS, True)}]}},
        ]
        return {each["task_id"]: each["runs"] for each in await aggregate(self._runs, pipeline)} if task_ids else {}


def _outlines(runs: Sequence[Document]) -> list[RunOutline]:
    """CAIPE's runs have only a status, and no attempts."""
    return [
        RunOutline(
            state=run.get("state") or run["status"],
            started_at=run["started_at"],
            seconds=_seconds(run),
            trigger=run.get("trigger"),
            has_playbook=bool(run.get("playbook")),
        )
        for run in runs
        if run.get("started_at")
    ]


def _seconds(run: Document) -> float | None:
    if not run.get("finished_at"):
        return None
    if "trigger" not in run:  # CAIPE's
        return float((run["finished_at"] - run["started_at"]).total_seconds())
    return sum(each.get("running_seconds", 0) for each in run["attempts"]) if run.get("attempts") else None
