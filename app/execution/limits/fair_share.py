"""Who gets the free concurrency slots. Pure."""

import random
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from app.definitions.tasks.models import Task
from app.runs.models import Slot


@dataclass(frozen=True)
class ConcurrencyLimits:
    per_owner: int
    overall: int


@dataclass(frozen=True, eq=False)
class Waiter:
    workspace: str
    partition: str
    since: datetime


def share(held: Sequence[Slot], waiters: Iterable[Waiter], limits: ConcurrencyLimits) -> dict[Waiter, Slot]:
    """Each free slot goes to the owner who has the fewest, and among equals to the one who has waited longest."""
    queues = _by_owner(waiters)
    taken = list(held)
    counts = Counter(slot.workspace for slot in taken)
    granted: dict[Waiter, Slot] = {}
    while len(taken) < limits.overall:
        eligible = [queue for workspace, queue in queues.items() if queue and counts[workspace] < limits.per_owner]
        if not eligible:
            break
        waiter = min(eligible, key=lambda queue: (counts[queue[0].workspace], queue[0].since)).popleft()
        siblings = {slot.in_workspace for slot in taken if slot.workspace == waiter.workspace}
        granted[waiter] = Slot(
            partition=waiter.partition,
            workspace=waiter.workspace,
            overall=_free_number({slot.overall for slot in taken}, limits.overall),
            in_workspace=_free_number(siblings, limits.per_owner),
        )
        taken.append(granted[waiter])
        counts[waiter.workspace] += 1
    return granted


def foremost(waiters: Iterable[Waiter], limits: ConcurrencyLimits) -> list[Waiter]:
    """The waiters that `share` could grant, however many slots came free at once."""
    most = min(limits.per_owner, limits.overall)
    return [waiter for queue in _by_owner(waiters).values() for waiter in islice(queue, most)]


def _by_owner(waiters: Iterable[Waiter]) -> dict[str, deque[Waiter]]:
    queues: dict[str, deque[Waiter]] = defaultdict(deque)
    for waiter in sorted(waiters, key=lambda each: each.since):
        queues[waiter.workspace].append(waiter)
    return queues


def _free_number(used: set[int], limit: int) -> int:
    """At random, so that workers choosing at the same moment seldom choose the same."""
    while (number := random.randrange(limit)) in used:
        pass
    return number


def free_permit(task: Task, taken: Collection[str]) -> str | None:
    """A place under the task's own `concurrency.limit`."""
    if len(taken) >= task.concurrency_limit:
        return None
    numbers = {int(permit.rpartition("/")[2]) for permit in taken}
    return f"{task.id}/{_free_number(numbers, task.concurrency_limit)}"
