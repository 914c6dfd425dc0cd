"""The pauses that the service itself imposes."""

import structlog

from app.control.tasks.sync import TaskSync
from app.definitions.tasks.models import Pause, Task
from app.definitions.tasks.store import TaskStore

log = structlog.get_logger()


async def impose_pause(tasks: TaskStore, sync: TaskSync, task_id: str, pause: Pause) -> None:
    """A task keeps the pause that it has, except that a budget's gives way to failures, which outlast the day."""

    def paused(task: Task) -> dict[str, Pause]:
        gives_way = task.paused is None or (task.paused.cause, pause.cause) == ("budget", "failures")
        return {"paused": pause} if gives_way else {}

    if (await tasks.amend(task_id, paused)).paused == pause:
        log.warning("task_paused", task_id=task_id, cause=pause.cause)
        await sync.after_edit(task_id)
