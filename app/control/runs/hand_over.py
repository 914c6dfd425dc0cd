"""The runs that are in a task's queue or need review go to its new owner with it."""

from app.definitions.tasks.models import Task
from app.kit.clock import now
from app.runs.machine import commands
from app.runs.storage.store import RunStore


async def hand_over_runs(runs: RunStore, task: Task) -> None:
    """Cheap when there are none, since every edit asks."""
    await runs.apply(await runs.left_with_earlier_owner(task), lambda run: commands.hand_over(run, task, now()))
