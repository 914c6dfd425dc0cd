"""A step that has `for_each`: its items, worked on side by side under the lease of their run."""

import asyncio
from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import timedelta

from app.definitions.tasks.documents import UnreadableTask
from app.definitions.tasks.models import Task
from app.definitions.tasks.store import TaskStore
from app.execution.attempts import Attempts
from app.execution.finalization.finalizer import Finalizer
from app.execution.leases import HeldLease, Leases
from app.execution.limits.slot_pool import SlotPool
from app.execution.limits.slots import Slots
from app.execution.safeguards.circuit_breaker import lets_through
from app.execution.safeguards.meters import Spending
from app.kit.clock import now
from app.kit.storage.mongo import through_outages
from app.runs.items import DONE, Item
from app.runs.machine import calls, items, lifecycle, steps
from app.runs.machine.next_action import Action, next_action, withdraw
from app.runs.models import Response, Run
from app.runs.storage.store import RunStore

TICK_SECONDS = 0.2  # how soon the end of a backoff is noticed
SHORT_BACKOFF = timedelta(seconds=5)  # is waited out here. For a longer one, the run gives up its lease.


@dataclass(frozen=True)
class FanOut:
    """Each method works until no item can go on, and returns the run as it was then stored.

    None leaves the lease to lapse, and the items to the worker that takes it over.
    """

    tasks: TaskStore
    runs: RunStore
    slots: Slots
    leases: Leases
    attempts: Attempts
    finalizer: Finalizer

    async def work(self, run: Run, task: Task, held: HeldLease) -> Run | None:
        progress = _Progress(self, run, task, held)
        async with aclosing(SlotPool(run, self.slots, self.runs.leases, progress.changed.set)) as pool:
            await progress.recover()
            await progress.advance(pool)
            return await self.finalizer.record_call(run, await progress.conclude(), task)

    async def recover(self, run: Run, task: Task, held: HeldLease) -> Run | None:
        """Ends the calls that a lost worker had under way, in the slots that it held for them."""
        progress = _Progress(self, run, task, held)
        await progress.recover()
        return await self.finalizer.record_call(run, await progress.conclude(), task)


class _Progress:
    """One worker's view of the items, each as a run of its own."""

    def __init__(self, parts: FanOut, run: Run, task: Task, held: HeldLease) -> None:
        assert run.scheduling.lease
        self.changed = asyncio.Event()
        self._parts, self._run, self._task, self._held = parts, run, task, held
        self._attempts, self._store = parts.attempts, parts.runs.items
        self._lease = run.scheduling.lease.model_copy(update={"extra_slots": []})
        self._spending = Spending(run.usage)
        self._since = now()
        self._items: dict[int | None, Run] = {}  # those that are not done, in order, without their responses
        self._under_way: set[int | None] = set()
        self._abandoned = False

    async def recover(self) -> None:
        """Reads the items, and brings each up to date with what has happened to the run."""
        stored = await through_outages(lambda: self._store.not_done(self._run))
        await self._parts.leases.confirm(self._held)  # or those with a lease could be a later worker's
        if self._held.taken_over:
            return
        async with asyncio.TaskGroup() as group:
            for item in stored:
                own = self._items[item.index] = items.run_of(item, self._run, self._run.step)
                if own.scheduling.lease:
                    group.create_task(self._take_over(own))
                elif (after := items.refresh(item, own, self._run, self._task, now())) is not own:
                    group.create_task(self._save(own, after))

    async def advance(self, pool: SlotPool) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                self.changed.clear()
                queued = await self._ready()
                due = [own for own in queued if items.is_due(own, now())]
                pool.adjust(len(self._under_way), len(self._under_way) + len(due))
                for own in due[: pool.size - len(self._under_way)]:
                    self._under_way.add(own.item)
                    group.create_task(self._take(own))
                if not (self._under_way or any(items.is_due(own, now() + SHORT_BACKOFF) for own in queued)):
                    return
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.changed.wait(), TICK_SECONDS)

    async def conclude(self) -> Run | None:
        if self._abandoned or self._held.taken_over:
            return None
        totals = await through_outages(lambda: self._store.totals(self._run, self._run.step))
        run = items.account(self._run, self._items.values(), totals.usage, self._since, now())
        if stopped := items.stop(run, list(self._items.values()), self._held.cancelled_by or run.cancelled_by, now()):
            return stopped
        step = run.current_step
        assert step.items
        if missing := step.items.count - totals.counts.total():
            return lifecycle.abort(run, f"Step {step.name!r}: the database has lost {missing} of its items.", now())
        return items.complete(run, await through_outages(self._results), now())

    async def _ready(self) -> list[Run]:
        """The items that may be begun, of which there are none once the run has to stop."""
        if not any(own.item not in self._under_way for own in items.ready(self._items.values(), self._run)):
            return []
        going_on = await self._task_allows() and await self._parts.leases.confirm(self._held)
        if not going_on or self._abandoned or self._parts.leases.leaving:
            return []
        return [own for own in items.ready(self._items.values(), self._run) if own.item not in self._under_way]

    async def _task_allows(self) -> bool:
        """What would hold the run back between two steps holds it back between two items."""
        run, task = self._run, None
        with suppress(UnreadableTask):
            task = await through_outages(lambda: self._parts.tasks.recent(run.task_id))
        if not task or task.workspace != run.workspace or not (task.enabled or run.scheduling.despite_disabled):
            return False
        return lets_through(task, run.run_id, now(), begun=True)

    async def _take(self, own: Run) -> None:
        match next_action(own, self._task, now()):
            case Action.WITHDRAW:
                await self._save(own, withdraw(own, self._task, now()))
            case Action.REQUEST_APPROVAL:
                await self._save(own, steps.request_approval(own, self._attempts.policy.approval_ttl, now()))
            case Action.CALL_AGENT:
                await self._call(await self._with_response(own))
        self._under_way.remove(own.item)
        self.changed.set()

    async def _call(self, own: Run) -> None:
        ready = steps.at_step(own, own.step) if own.has_open_attempt else own  # its prompt is not stored
        if begun := await self._save(own, self._attempts.begin(ready, self._task, self._lease)):
            with self._parts.leases.share(self._held) as held:
                await self._save(begun, await self._attempts.make(begun, self._task, held, self._spending))

    async def _take_over(self, own: Run) -> None:
        own = await self._with_response(own)
        assert own.scheduling.lease
        lease = own.scheduling.lease.model_copy(update={"token": self._lease.token})
        if ours := await self._save(own, calls.take_over(own, lease)):
            with self._parts.leases.share(self._held) as held:
                await self._attempts.end_lost(ours, self._task, held, self._save)

    async def _with_response(self, own: Run) -> Run:
        """A call adds its events to those of the item's earlier ones."""
        if (index := own.item) is None or not own.calls:
            return own
        stored = await through_outages(lambda: self._store.get(self._run, own.step, index))
        return items.with_response(own, stored.response)

    async def _save(self, before: Run, after: Run | None) -> Run | None:
        """A change that is left to another worker, or that another has overtaken, leaves the whole step to that one."""
        saved = after is not None and await through_outages(lambda: self._store.save(before, after))
        if not (after and saved):
            self._abandoned = True
            return None
        if after.state in DONE:
            del self._items[after.item]
        else:
            self._items[after.item] = items.with_response(after, Response())
        return after

    async def _results(self) -> list[Item]:
        found, size = [], 0
        async for item in self._store.each(self._run, self._run.step):
            found.append(item)
            if (size := size + len(item.as_element)) > steps.LARGEST_STEP_RESULT_BYTES:
                break
        return found
