"""The pauses that the service itself imposes."""

import structlog

from app.control.tasks.sync import TaskSync
from app.definitions.tasks.models import Pause, Task

log = structlog.get_logger()


async def pause_unless_paused(sync: TaskSync, task_id: str, pause: Pause) -> None:
    """A person's pause stands. One of ours gives way to another cause, such as a budget that refuses a trial run."""

    def paused(task: Task) -> dict[str, Pause]:
        gives_way = task.paused is None or task.paused.cause not in ("request", pause.cause)
        return {"paused": pause} if gives_way else {}

    if (await sync.tasks.amend(task_id, paused)).paused == pause:
        log.warning("task_paused", task_id=task_id, cause=pause.cause)
        await sync.after_edit(task_id)
