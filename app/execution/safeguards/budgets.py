"""The most runs a day. What has been spent is counted from the runs, so no crash can leave it wrong."""

from datetime import datetime

from app.control.tasks.sync import TaskSync
from app.definitions.tasks.models import Pause, Task
from app.execution.safeguards.pausing import pause_unless_paused
from app.kit.clock import now
from app.kit.concurrency.background import for_each
from app.kit.storage.mongo import ANY_CASE, Database, Document
from app.runs.models import Run


def begun_today(moment: datetime) -> Document:
    midnight = moment.replace(hour=0, minute=0, second=0, microsecond=0)
    return {"started_at": {"$gte": midnight}, "attempts.number": 1}


class Budgets:
    def __init__(self, database: Database, sync: TaskSync, per_owner: int | None) -> None:
        self._runs = database.runs
        self._tasks = database.tasks
        self._sync = sync
        self._per_owner = per_owner

    async def permit(self, run: Run, task: Task) -> bool:
        """Pauses the task if the run would overspend. A run is paid for once, at its first attempt."""
        # A pause does not hold the runs of a disabled task, which start only if someone asked for them.
        if run.attempts or not task.enabled or not (spent := await self.spent(task)):
            return True
        reason = f"Paused until midnight UTC: {spent}."
        await pause_unless_paused(self._sync, task.id, Pause(cause="budget", reason=reason))
        return False

    async def end_pauses(self) -> None:
        """Of the tasks that have room again, because the day has turned or the budget has been raised."""
        await for_each(await self._tasks.distinct("_id", {"paused.cause": "budget"}), self._end_pause)

    async def _end_pause(self, task_id: str) -> None:
        task = await self._sync.tasks.find(task_id)
        if task and task.paused and task.paused.cause == "budget" and not await self.spent(task):
            await self._sync.tasks.amend(
                task_id, lambda latest: {"paused": None} if latest.paused == task.paused else {}
            )
            await self._sync.after_edit(task_id)

    async def spent(self, task: Task) -> str | None:
        """Which budget has run out, in words."""
        today = begun_today(now())
        limit = task.budget.max_runs_per_day if task.budget else None
        if limit and await self._runs.count_documents({"task_id": task.id} | today, limit=limit) == limit:
            return f"the task has had the {limit} runs that it may have in a day"
        if (limit := self._per_owner) and task.owner_id:
            owned = {"owner_id": task.owner_id} | today
            if await self._runs.count_documents(owned, limit=limit, collation=ANY_CASE) == limit:
                return f"the owner's tasks have had the {limit} runs that they may have in a day"
        return None
