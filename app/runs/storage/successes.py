"""A task's last success. It is derived from the runs, so it moves on exactly when one succeeds, and costs no write."""

from datetime import datetime

from app.kit.storage.mongo import Document
from app.runs.models import Run
from app.runs.storage.indexes import NEWEST_FIRST, RunCollection

# A follow-up, a fallback and a backfill each do something other than the task's latest work.
_OF_THE_TASK_ITSELF: Document = {"parent_run_id": None, "trigger": {"$ne": "fallback"}, "backfilled": {"$ne": True}}


class Successes(RunCollection):
    async def last(self, task_id: str, before: datetime | None = None) -> Run | None:
        query = {"task_id": task_id, "status": "success"} | _OF_THE_TASK_ITSELF
        query |= {"started_at": {"$lt": before}, "finished_at": {"$lte": before}} if before else {}
        projection = dict.fromkeys(("context", "events", "previous"), False)
        return await self._find_one(query, projection, sort=NEWEST_FIRST, hint=[("task_id", 1), *NEWEST_FIRST])
