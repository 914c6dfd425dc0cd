from app.kit.storage.mongo import Database


class TaskCount:
    """The count that `/health` reports, taken in the background so that the probe never waits for MongoDB."""

    def __init__(self, database: Database) -> None:
        self._tasks = database.tasks
        self.scheduled_tasks = 0

    async def take(self) -> None:
        scheduled = {"trigger.type": {"$in": ["cron", "interval"]}, "enabled": {"$ne": False}}
        self.scheduled_tasks = await self._tasks.count_documents(scheduled)
