"""Bus events that a task had no room for. They wait here, in order, so that the bus can go on for everyone else."""

from dataclasses import asdict

from bson import Timestamp
from pymongo import IndexModel

from app.kit.errors import OverCapacity
from app.kit.storage.mongo import Database, create_indexes, insert_new
from app.runs.events.models import Event

MOST_PER_TASK = 1000


class Backlog:
    def __init__(self, database: Database) -> None:
        self._entries = database.event_backlog

    async def prepare(self) -> None:
        await create_indexes(self._entries, IndexModel([("task_id", 1), ("position", 1)]))

    async def task_ids(self) -> list[str]:
        return await self._entries.distinct("task_id")

    async def add(self, task_id: str, event: Event) -> None:
        if await self._entries.count_documents({"task_id": task_id}) >= MOST_PER_TASK:
            raise OverCapacity(f"The task {task_id} has {MOST_PER_TASK} events waiting for room in its queue.")
        entry = {"_id": event.key_for(task_id), "task_id": task_id, "position": Timestamp(0, 0), "event": asdict(event)}
        await insert_new(self._entries, [entry])

    async def oldest(self, task_id: str) -> Event | None:
        entry = await self._entries.find_one({"task_id": task_id}, sort=[("position", 1)])
        return Event(**entry["event"]) if entry else None

    async def remove(self, task_id: str, event: Event) -> None:
        await self._entries.delete_one({"_id": event.key_for(task_id)})
