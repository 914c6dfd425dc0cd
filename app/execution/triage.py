"""What a run whose turn it is needs: an attempt, or to be waited for, settled, withdrawn or prepared."""

import asyncio
from dataclasses import dataclass

from app.control.runs.hand_over import HandOver
from app.definitions.tasks.models import Task
from app.definitions.tasks.store import TaskStore
from app.execution.finalization.finalizer import Finalizer
from app.execution.recovery import Recovery
from app.execution.safeguards.budgets import Budgets
from app.execution.safeguards.trials import Trials, lets_through
from app.kit.clock import now
from app.kit.rollout import Rollout
from app.runs.debounce import settle_burst
from app.runs.machine import approvals, lifecycle
from app.runs.models import Run
from app.runs.preparation import Preparation
from app.runs.storage.store import RunStore
from workflows.messages import Dispatch


@dataclass(frozen=True)
class Triage:
    tasks: TaskStore
    runs: RunStore
    preparation: Preparation
    recovery: Recovery
    finalizer: Finalizer
    rollout: Rollout
    budgets: Budgets
    trials: Trials
    hand_over: HandOver

    async def ready_to_start(self, turn: Dispatch) -> tuple[Run, Task] | None:
        """The run and its task, if an attempt is what the run needs. Anything else is done here."""
        # Word of an earlier run may be late or lost, so a presumed turn stands only if the run really is the first.
        reading = self.runs.queue.first(turn.task_id) if turn.check_order else self.runs.find(turn.run_id)
        run, task = await asyncio.gather(reading, self.tasks.find(turn.task_id))
        # In a copy of a live database, even a run that seems abandoned is someone else's to stop or to publish.
        if not (run and task and run.run_id == turn.run_id and run.in_queue) or self.rollout.shadow:
            return None
        if run.scheduling.lease:
            await self.recovery.outlast(run, run.scheduling.lease, task)
        elif run.finalization.finalizing:
            await self.finalizer.settle(run, task)
        elif run.workspace != task.workspace:  # admitted just as the task was handed over
            await self.hand_over.move_runs(task)
        elif ended := (not run.cancelled_by and approvals.expire(run, now())) or lifecycle.withdraw(run, task, now()):
            await self.finalizer.record(run, ended, task)
        elif run.is_due(now()) and await self._may_go(run, task):
            return await self._prepared(run, task)
        return None

    async def _prepared(self, run: Run, task: Task) -> tuple[Run, Task] | None:
        if run.scheduling.burst:
            await settle_burst(self.runs, run, run.scheduling.burst)
            return None
        if not await self.trials.claim(run, task):
            return None
        prepared = await self.preparation.prepare(run, task)
        stored = prepared is run or await self.finalizer.record(run, prepared, task)
        if run.awaited or prepared.awaited:  # what follows the beginning or the end of a wait is another turn
            return None
        if stored and prepared.is_due(now()):
            return prepared, task
        return None

    async def _may_go(self, run: Run, task: Task) -> bool:
        if not (
            self.rollout.dispatches(task.workspace) and lets_through(task, run.run_id, now(), begun=bool(run.attempts))
        ):
            return False
        # Temporal may be repeating the turn in which the run failed, and it has since joined the back of the line.
        if run.resumed_by and await self.runs.queue.first(run.task_id, run.scheduling.partition) != run:
            return False
        return await self.budgets.permit(run, task)
