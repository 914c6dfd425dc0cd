"""A run that another worker has under way: waiting for that worker, and taking over if it is gone."""

from dataclasses import dataclass

from app.definitions.tasks.models import Task
from app.execution.attempts import Attempts
from app.execution.finalization.finalizer import Finalizer
from app.execution.leases import Leases
from app.kit.clock import now
from app.runs.machine import lifecycle
from app.runs.models import Lease, Reason, Run, State


@dataclass(frozen=True)
class Recovery:
    leases: Leases
    attempts: Attempts
    finalizer: Finalizer

    async def outlast(self, run: Run, lease: Lease, task: Task) -> None:
        if not ((ours := await self.leases.take_over(run, lease)) and ours.scheduling.lease):
            return
        with self.leases.hold(ours.run_id, ours.scheduling.lease) as held:
            if ours.unreadable:
                error = f"{lifecycle.unreadable(ours)} The agent may have acted."
                ended = lifecycle.finish(ours, State.NEEDS_REVIEW, Reason.OUTCOME_UNKNOWN, error, now())
                await self.finalizer.record_call(ours, ended, task)
                return
            recovered = await self.attempts.recover(ours)
            if recovered.cancelled_by or not recovered.calls[-1].remote_task_id:
                await self.finalizer.record_call(ours, await self.attempts.give_up(recovered, task), task)
            # Stored first, so that followers leave the lost worker's live copy for this one's.
            elif await self.finalizer.record(ours, recovered, task):
                await self.finalizer.record_call(recovered, await self.attempts.rejoin(recovered, task, held), task)
