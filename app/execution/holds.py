"""What can hold back a run that is due: the rollout, a pause, a budget, and the runs ahead of it."""

from dataclasses import dataclass

from app.definitions.tasks.models import Task
from app.execution.safeguards.budgets import Budgets
from app.execution.safeguards.circuit_breaker import CircuitBreaker, lets_through
from app.kit.clock import now
from app.kit.rollout import Rollout
from app.runs.models import Run
from app.runs.storage.queue import QueueStore


@dataclass(frozen=True)
class Holds:
    queue: QueueStore
    rollout: Rollout
    budgets: Budgets
    breaker: CircuitBreaker

    async def let_through(self, run: Run, task: Task) -> bool:
        if not self.rollout.dispatches(task.workspace):
            return False
        if not lets_through(task, run.run_id, now(), begun=bool(run.attempts)):
            return False
        # A resumed run goes to the back of the queue. A late retry of its earlier activity must not let it jump ahead.
        just_resumed = run.resumed_by and not run.begun_since_queued
        if just_resumed and await self.queue.first_in_partition(run) != run:
            return False
        if not await self.budgets.allow(run, task):
            return False
        # A run that is being debounced may yet be superseded, and so must not use up a paused task's trial.
        return bool(run.scheduling.burst) or await self.breaker.claim_trial(run, task)
