"""Which runs of a task may go side by side. Pure.

Without `concurrency` a task has one partition, named by its id. With it, a partition is
`<task id>/<expression>/<value>`, the last two as digests, and the runs that have no key share the partition of null.
"""

import random
from collections.abc import Collection

from app.definitions.tasks.models import Task
from app.kit.ids import digest

NO_KEY = "null"


def partition_of(task: Task, key: str = NO_KEY) -> str:
    """`key` is the value of the task's expression, as JSON."""
    return f"{task.id}/{digest(task.concurrency.key)}/{digest(key)}" if task.concurrency else task.id


def free_permit(task: Task, taken: Collection[str]) -> str | None:
    """One of the task's permits. At random, so that workers choosing at the same moment seldom collide."""
    if len(taken) >= task.concurrency_limit:
        return None
    permits = (f"{task.id}/{number}" for number in range(task.concurrency_limit))
    return random.choice([permit for permit in permits if permit not in taken])
