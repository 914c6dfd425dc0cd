"""Which runs of a task may go side by side. Pure.

Without `concurrency` a task has one lane, named by its id. With it, a lane is `<task id>/<expression>/<value>`, the
last two as digests, and the runs that have no key share the lane of null.
"""

import random
from collections.abc import Collection, Sequence
from itertools import takewhile

from app.definitions.tasks.models import Task
from app.kit.ids import digest
from app.runs.storage.queue import QueueEntry

NO_KEY = "null"


def partition_of(task: Task, key: str = NO_KEY) -> str:
    """`key` is the value of the task's expression, as JSON."""
    return f"{task.id}/{digest(task.concurrency.key)}/{digest(key)}" if task.concurrency else task.id


def contenders(task: Task, entries: Sequence[QueueEntry]) -> list[QueueEntry]:
    """The part of a line in which each lane goes at its own pace, and the runs behind it that have begun.

    Keys from different expressions cannot be compared: two such runs may be about the same thing. So after an edit
    of `concurrency`, the runs from before it all go first.
    """

    def expression(entry: QueueEntry) -> str:
        return str(entry.partition).removeprefix(task.id).rpartition("/")[0]

    front = list(entries[:1])
    if task.concurrency:
        front = list(takewhile(lambda entry: expression(entry) == expression(entries[0]), entries))
    return [*front, *(entry for entry in entries[len(front) :] if not entry.queued)]


def free_permit(task: Task, taken: Collection[str]) -> str | None:
    """One of the task's `width` seats. At random, so that workers choosing at the same moment seldom collide."""
    if len(taken) >= task.concurrency_limit:
        return None
    return random.choice(
        [seat for number in range(task.concurrency_limit) if (seat := f"{task.id}/{number}") not in taken]
    )
