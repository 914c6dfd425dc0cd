"""A task's line: its unfinished runs, in the order of their admission."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from app.clock import now
from app.mongo import Database, Document, unjournaled
from app.runs.models import State
from app.runs.store import IN_LINE, LINE_ORDER
from app.tasks.documents import UnreadableTask
from app.tasks.models import Task
from app.tasks.store import TaskStore
from app.tasks.triggers import CronTrigger, IntervalTrigger, WebhookTrigger
from workflows.messages import Line

VISIBLE_LENGTH = 1000


def due_turns(entries: Sequence[Document], moment: datetime, *, paused: bool) -> tuple[list[str], float | None]:
    """The first run of each lane that is due, and the seconds until the next of the other firsts is.

    A run that has begun keeps its lane, and is seen through even while the task is paused.
    """
    begun = [entry for entry in entries if entry["state"] != State.QUEUED]
    firsts: dict[str, Document] = {}
    for entry in begun if paused else [*begun, *entries]:
        firsts.setdefault(entry["lane"], entry)
    waits = {each["_id"]: ((each.get("not_before") or moment) - moment).total_seconds() for each in firsts.values()}
    due = [run_id for run_id, wait in waits.items() if wait <= 0]
    return due, min((wait for wait in waits.values() if wait > 0), default=None)


def _trigger_in_words(task: Task) -> str:
    match task.trigger:
        case CronTrigger(schedule=expression, timezone=zone):
            return f"cron {expression} ({zone})"
        case IntervalTrigger(period=period):
            return f"every {period}"
        case WebhookTrigger(provider=provider):
            return f"webhook from {provider}"
    return task.trigger.type


class Lines:
    def __init__(self, database: Database, tasks: TaskStore) -> None:
        self._runs = database.runs
        self._tasks = tasks

    async def read(self, task_id: str) -> Line:
        try:
            task = await self._tasks.recent(task_id)
        except UnreadableTask:
            return Line(name=task_id, trigger="unreadable", enabled=False)
        if task is None:
            await self._runs.delete_many({"task_id": task_id})  # admitted by a replica that had not yet heard
            return Line(deleted=True)
        found = self._runs.find(
            IN_LINE | {"task_id": task_id}, ["state", "lane", "not_before"], batch_size=VISIBLE_LENGTH
        )
        entries = await found.sort(LINE_ORDER).limit(VISIBLE_LENGTH).to_list(None)
        due, wait = due_turns(entries, now(), paused=task.holds_runs)
        return Line(
            name=task.name[:200],
            trigger=_trigger_in_words(task),
            enabled=task.enabled,
            paused=task.paused is not None,
            length=len(entries),
            due=due[:1],
            wait_seconds=wait,
        )

    async def unannounced(self, grace: timedelta) -> dict[str, list[str]]:
        """By task, the versions of waiting runs whose signal may have been lost with the process that admitted them."""
        overlooked = IN_LINE | {"announced": False, "lease": None, "queued_at": {"$lt": now() - grace}}
        by_task: dict[str, list[str]] = {}
        async for entry in self._runs.find(overlooked, ["task_id", "version"]):
            by_task.setdefault(entry["task_id"], []).append(entry["version"])
        return by_task

    async def mark_announced(self, task_id: str, versions: list[str]) -> None:
        announced = IN_LINE | {"task_id": task_id, "version": {"$in": versions}}
        await unjournaled(self._runs).update_many(announced, {"$set": {"announced": True}})
