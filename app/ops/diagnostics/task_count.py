"""The count that `/health` reports. It is taken in the background, so that the probe never waits for MongoDB."""

from dataclasses import dataclass

from app.definitions.tasks.store import TaskFilter, TaskStore


@dataclass
class TaskCount:
    tasks: TaskStore
    scheduled_tasks: int = 0

    async def take(self) -> None:
        self.scheduled_tasks = len(await self.tasks.ids(TaskFilter(trigger_types=["cron", "interval"], enabled=True)))
