"""A run that another worker has under way: waiting for that worker, and taking over if it is gone."""

from dataclasses import dataclass

from app.definitions.tasks.models import Task
from app.execution.attempts import Attempts
from app.execution.finalization.finalizer import Finalizer
from app.execution.leases import Leases
from app.kit.clock import now
from app.runs.machine import lifecycle
from app.runs.models import Run


@dataclass(frozen=True)
class Recovery:
    leases: Leases
    attempts: Attempts
    finalizer: Finalizer

    async def recover(self, leased: Run, task: Task) -> Run | None:
        """The run as this worker has stored it. None if the lease's holder has seen it through."""
        run = leased.scheduling.lease and await self.leases.take_over(leased, leased.scheduling.lease)
        if not (run and run.scheduling.lease):
            return None
        with self.leases.hold(run.run_id, run.scheduling.lease) as held:
            if run.unreadable:
                return await self.finalizer.record_call(run, lifecycle.abort(run, run.why_unreadable, now()), task)
            recovered = await self.attempts.recover(run)
            if recovered.cancelled_by or not recovered.calls[-1].remote_task_id:
                return await self.finalizer.record_call(run, await self.attempts.give_up(recovered, task), task)
            # Stored first, so that followers leave the lost worker's live copy for this one's.
            if not await self.finalizer.record(run, recovered, task):
                return None
            return await self.finalizer.record_call(recovered, await self.attempts.rejoin(recovered, task, held), task)
