"""What people ask of runs: start one, follow one up, cancel one, resume one, decide for one."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from app.control.runs.expectations import Expectation
from app.control.runs.hand_over import HandOver
from app.definitions.playbooks.library import Library
from app.definitions.tasks.models import Task
from app.definitions.tasks.store import TaskStore
from app.kit.clock import now
from app.kit.errors import BadRequest, Conflict, NotFound
from app.kit.etags import Precondition
from app.kit.fields import without_nulls
from app.kit.idempotency import KeyedRequest
from app.kit.identity.caller import Caller
from app.runs import lifecycle
from app.runs.admission.admission import Admission
from app.runs.approvals import rules as approvals
from app.runs.approvals.models import Decision
from app.runs.drafts import FollowUp, follow_up_run, manual_run
from app.runs.models import Run, State
from app.runs.signals.signaller import Signaller
from app.runs.storage.store import RunStore


class Steered(NamedTuple):
    run: Run
    changed: bool  # false when an earlier request had done the same


@dataclass(frozen=True)
class RunControl:
    """A run acts as its task's present owner, so it is the task that a caller needs access to."""

    tasks: TaskStore
    runs: RunStore
    admission: Admission
    signaller: Signaller
    playbooks: Library
    hand_over: HandOver

    async def start(
        self, task: Task, by: str, inputs: dict[str, Any], request: KeyedRequest | None, expected: Precondition
    ) -> str:
        if request and await self._has_run(request):
            return request.id
        expected.require(task.etag)
        run = manual_run(task, by, request.id if request else None, without_nulls(inputs) if task.playbook else inputs)
        if task.playbook:
            version = await self.playbooks.resolve(task.playbook, task.owner_id)
            version.require_declared(inputs)
            version.require_runnable(task.dynamic_agent_id, without_nulls(run.inputs))
        return (await self.admission.admit(run)).run_id

    async def follow_up(self, task: Task, parent_id: str, given: FollowUp, request: KeyedRequest | None) -> str:
        if request and await self._has_run(request):
            return request.id
        if not task.enabled:
            raise Conflict("The task is disabled. Enable it to follow up.")
        parent = await self.runs.parent(task.id, parent_id)
        if not parent.execution_context_id:
            raise Conflict("The run has no conversation to continue.")
        if not given.text:
            raise BadRequest("user_text: must not be blank.")
        run = follow_up_run(task, "manual", parent, given)
        return (await self.admission.admit(run.changed(run_id=request.id) if request else run)).run_id

    async def readable(self, run_id: str, caller: Caller) -> Run:
        """Whoever owned the task at the time may still read a run."""
        run = await self.runs.get(run_id)
        if not caller.may_access(run.owner_id):
            caller.require_access(await self.tasks.owner_of(run.task_id))
        return run

    async def cancel(self, run_id: str, caller: Caller, expected: Expectation | None = None) -> Steered:
        while True:  # until no worker changes the run under our hands
            run = await self.runs.get(run_id)
            caller.require_access(await self._present_owner(run))
            if expected:
                expected.require(run)
            if run.state is State.CANCELLED:
                return Steered(run, changed=False)
            if run.state is State.NEEDS_REVIEW:
                dismissed = lifecycle.dismiss(run, caller.email)
                if await self._save(run, dismissed):
                    return Steered(dismissed, changed=True)
                continue
            if run.state.finished or run.from_caipe:
                raise Conflict(
                    f"Only a run that is unfinished or needs review can be cancelled, and this one is {run.state}."
                )
            by, first = run.cancelled_by or caller.email, not run.cancelled_by
            if run.lease:
                if not first or await self.runs.ask_to_cancel(run, by):
                    return Steered(run.changed(cancelled_by=by), changed=first)
                continue
            cancelled = lifecycle.cancel(run, by, now())
            if await self._save(run, cancelled):
                return Steered(cancelled, changed=first)

    async def resume(self, run_id: str, caller: Caller, expected: Expectation | None = None) -> Run:
        while True:
            run, task = await self._accessible(run_id, caller)
            if expected:
                expected.require(run)
            resumed = lifecycle.resume(run, task, caller.email, now())
            if await self._save(run, resumed):
                break
        if resumed.workspace == task.workspace:
            return resumed
        await self.hand_over.move_runs(task)  # it failed under an earlier owner
        return await self.runs.get(run_id)

    async def decide(self, approval_id: str, decision: Decision, caller: Caller) -> Steered:
        while True:
            run, _ = await self._accessible(approvals.run_id_of(approval_id), caller)
            decided = approvals.decide(run, approval_id, decision, caller.email, now())
            # A rejected gate ends the run here, and what follows from that is a worker's to do.
            if decided is run or await self._save(run, decided.changed(unsettled=decided.state.finished)):
                return Steered(decided, changed=decided is not run)

    async def _has_run(self, request: KeyedRequest) -> bool:
        """Asked first, since what the first request did stands even if it would be refused today."""
        if await self.runs.on_disk([request.id]):
            return True
        request.require_unanswered()
        return False

    async def _accessible(self, run_id: str, caller: Caller) -> tuple[Run, Task]:
        run = await self.runs.get(run_id)
        return run, await self.tasks.accessible(run.task_id, caller)

    async def _present_owner(self, run: Run) -> str | None:
        try:
            return await self.tasks.owner_of(run.task_id)
        except NotFound:  # CAIPE could leave runs behind when it deleted a task
            return run.owner_id

    async def _save(self, before: Run, after: Run) -> bool:
        saved = await self.runs.save(before, after)
        if saved and (before.in_line or after.in_line):
            self.signaller.refresh(after.task_id)
        return saved
