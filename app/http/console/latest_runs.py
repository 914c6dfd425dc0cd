"""Outlines of runs, for the charts and for the list of tasks. Many tasks take one query."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel, Field

from app.kit.storage.mongo import ANY_CASE, Database, Document, aggregate
from app.runs.models import State
from app.runs.storage.indexes import FROM_CAIPE, NEWEST_FIRST

OUTLINE = ["status", "state", "reason", "started_at", "finished_at", "attempts.running_seconds"]
FAILED = {"$or": [{"state": {"$in": [State.FAILED, State.NEEDS_REVIEW]}}, FROM_CAIPE | {"status": "failed"}]}
# A fallback that succeeds says nothing for the task.
DECIDED = {"status": {"$in": ["success", "failed"]}, "trigger": {"$ne": "fallback"}}
READS_A_LOOKUP = 5  # how many runs can be read in a row for the cost of looking up one task's, at least


class RunOutline(BaseModel):
    state: str
    started_at: datetime
    seconds: float | None = Field(description="What a finished run took, without the time in which it waited.")


def _outlines(runs: Sequence[Document]) -> list[RunOutline]:
    """CAIPE's runs have only a status, and no attempts."""
    return [
        RunOutline(state=run.get("state") or run["status"], started_at=run["started_at"], seconds=_seconds(run))
        for run in runs
        if run.get("started_at")
    ]


def _seconds(run: Document) -> float | None:
    if not run.get("finished_at"):
        return None
    if "attempts" not in run:
        return float((run["finished_at"] - run["started_at"]).total_seconds())
    return sum(each.get("running_seconds", 0) for each in run["attempts"]) if run["attempts"] else None


async def newest_runs(database: Database, query: Document, limit: int) -> list[RunOutline]:
    found = database.runs.find(query, OUTLINE, collation=ANY_CASE if "owner_id" in query else None)
    return _outlines(await found.sort(NEWEST_FIRST).limit(limit).batch_size(limit).to_list(None))


async def newest_of_each(database: Database, task_ids: Sequence[str], limit: int) -> dict[str, list[RunOutline]]:
    return {task_id: _outlines(runs) for task_id, runs in (await _look_up(database, task_ids, {}, limit)).items()}


async def failing(database: Database, task_ids: Sequence[str]) -> dict[str, str | None]:
    """The tasks whose last run that succeeded or failed did fail, each with that run's reason."""
    last = await _look_up(database, await _may_have_failed(database, task_ids), DECIDED, 1)
    return {task_id: run.get("reason") for task_id, runs in last.items() for run in runs if run["status"] == "failed"}


async def _may_have_failed(database: Database, task_ids: Sequence[str]) -> Sequence[str]:
    """Where failures are few, reading them all spares a look at most of the tasks."""
    most = READS_A_LOOKUP * len(task_ids)
    failures = await database.runs.find(FAILED, ["task_id"], limit=most + 1, batch_size=most + 1).to_list(None)
    return task_ids if len(failures) > most else list({each["task_id"] for each in failures} & set(task_ids))


async def _look_up(
    database: Database, task_ids: Sequence[str], which: Document, limit: int
) -> dict[str, list[Document]]:
    newest = [{"$match": which}, {"$sort": dict(NEWEST_FIRST)}, {"$limit": limit}]
    join = {"from": database.runs.name, "localField": "_id", "foreignField": "task_id", "as": "runs"}
    pipeline: list[Document] = [
        {"$match": {"_id": {"$in": list(task_ids)}}},
        {"$project": {"_id": True}},
        {"$lookup": join | {"pipeline": [*newest, {"$project": dict.fromkeys(OUTLINE, True)}]}},
    ]
    return {each["_id"]: each["runs"] for each in await aggregate(database.tasks, pipeline)}
