"""What people ask of runs: start one, follow one up, cancel one, resume one, decide for one."""

from collections.abc import Awaitable, Callable, Container
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from pydantic import BaseModel, Field

from app.control.approvals import Request, Requests
from app.control.audit import AuditTrail
from app.definitions.playbooks.library import Library
from app.definitions.tasks.models import Task
from app.definitions.tasks.store import TaskStore
from app.kit.clock import now
from app.kit.errors import BadRequest, Conflict, NotFound
from app.kit.etags import Precondition
from app.kit.fields import same_json, without_nulls
from app.kit.idempotency import KeyedRequest
from app.kit.identity.access import Ownership, Permission, require
from app.kit.identity.caller import Caller
from app.runs.admission.admission import Admission, Admitted
from app.runs.approvals import Decision
from app.runs.drafts import FollowUp, follow_up_run, manual_run
from app.runs.machine import approvals, commands
from app.runs.models import Run, State, WriteOutcome
from app.runs.signals.signaller import Signaller
from app.runs.storage.store import RunStore
from app.triggers.schedules import Firer
from workflows.messages import Signal


# What someone who steers a run believes of it. They are refused if that no longer holds.
class Expectation(BaseModel):
    expected_state: State | None = Field(None, description="Refuse with 409 if the run is in another state.")
    expected_attempts: int | None = Field(None, ge=0, description="Refuse with 409 unless `attempts` has this length.")

    def require(self, run: Run) -> None:
        if self.expected_state not in (None, run.state) or self.expected_attempts not in (None, len(run.attempts)):
            raise Conflict(f"The run has changed, so nothing was done. {_status(run)}")


def _status(run: Run) -> str:
    if run.state is State.CANCELLED:
        return f"It was cancelled by {run.cancelled_by}." if run.cancelled_by else "It was cancelled."
    resumed = f"It was resumed by {run.resumed_by}. " if run.resumed_by else ""
    count = len(run.attempts)
    return f"{resumed}Its state is now {run.state.replace('_', ' ')}, with {count} attempt{'s' * (count != 1)}."


@dataclass(frozen=True)
class RunControl:
    """A run acts as its task's present owner, so it is the task that a caller needs access to."""

    tasks: TaskStore
    runs: RunStore
    admission: Admission
    signaller: Signaller
    playbooks: Library
    named_agents: Container[str]
    firer: Firer
    audit: AuditTrail

    async def start(
        self, task_id: str, caller: Caller, inputs: dict[str, Any], request: KeyedRequest | None, expected: Precondition
    ) -> str:
        task = await self.tasks.accessible(task_id, caller, Permission.RUN)
        if request and await self._has_run(request):
            return request.id
        expected.require(task.etag)
        if task.team and await self._adds_words(task, inputs):
            require(caller, Permission.INSTRUCT, task.ownership)
        run = manual_run(
            task, caller.email, request.id if request else None, without_nulls(inputs) if task.playbook else inputs
        )
        if task.playbook:
            version = await self.playbooks.resolve(task.playbook, task)
            version.require_declared(inputs)
            version.require_runnable(task.dynamic_agent_id, without_nulls(run.plan.inputs))
        return await self._admit(run, caller, "run_task", run.run_id)

    async def backfill(self, task_id: str, start: datetime, end: datetime, caller: Caller) -> dict[datetime, Admitted]:
        task = await self.tasks.accessible(task_id, caller, Permission.RUN)
        async with self.audit.recording(
            caller, "backfill_task", [task.owner_id], task_id, (start, end), task_id=task_id
        ) as entry:
            admitted = await self.firer.backfill(task, start, end, caller.email)
            entry.confirmed = any(not each.duplicate for each in admitted.values())
        return admitted

    async def follow_up(
        self, task_id: str, parent_id: str, given: FollowUp, caller: Caller, request: KeyedRequest | None, action: str
    ) -> str:
        task = await self.tasks.accessible(task_id, caller, Permission.INSTRUCT)
        if request and await self._has_run(request):
            return request.id
        if not task.enabled:
            raise Conflict("The task is disabled. Enable it to follow up.")
        parent = await self.runs.parent(task.id, parent_id)
        if not parent.conversation.execution_context_id:
            raise Conflict("The run has no conversation to continue.")
        if not given.text:
            raise BadRequest("user_text: must not be blank.")
        run = follow_up_run(task, "manual", parent, given, self.named_agents, request.id if request else None)
        return await self._admit(run, caller, action, parent_id)

    async def readable(self, run_id: str, caller: Caller) -> Run:
        await self.require_readable(run := await self.runs.get(run_id), caller)
        return run

    async def require_readable(self, run: Run, caller: Caller) -> None:
        """Whoever owned the task at the time may still read a run."""
        if not (caller.is_admin or caller.owns(run.owner_id)):
            require(caller, Permission.VIEW, await self._ownership(run), "run")

    async def cancel(self, run_id: str, caller: Caller, expected: Expectation | None = None) -> Run:
        while True:  # a worker may change the run between our read and our write
            run = await self.runs.get(run_id)
            require(caller, Permission.RUN, ownership := await self._ownership(run), "run")
            owner = ownership.owner_id
            if expected:
                expected.require(run)
            if (cancelled := commands.cancel(run, caller.email, now())) is run:
                return run
            write = partial(self._save, run, cancelled, Signal.RUN_CANCELLED)
            if run.scheduling.lease:
                write = partial(self.runs.ask_to_cancel, run, caller.email)
            asked_before = run.cancelled_by and not run.state.finished  # that request is on the audit record already
            if await (write() if asked_before else self._record(caller, "cancel_run", run, owner, write)):
                return cancelled

    async def resume(
        self, run_id: str, caller: Caller, expected: Expectation | None = None, outcome: WriteOutcome | None = None
    ) -> Run:
        while True:
            run = await self.runs.get(run_id)
            require(caller, Permission.RUN, await self._ownership(run), "run")
            task = await self.tasks.get(run.task_id)
            if run.workspace != task.workspace:  # its words are an earlier owner's
                require(caller, Permission.INSTRUCT, task.ownership)
            if expected:
                expected.require(run)
            resumed = commands.resume(run, task, caller.email, now(), outcome)
            save = partial(self._save, run, resumed, Signal.RUN_RESUMED)
            facts = without_nulls({"decision": outcome})
            if await self._record(caller, "resume_run", run, task.owner_id, save, **facts):
                return resumed

    async def decide(self, approval_id: str, decision: Decision, caller: Caller) -> Request:
        while True:
            request = await Requests(self.tasks, self.runs).get(approval_id, caller, to_decide=True)
            if decision.decision == "approve" and request.approval.status == "pending":
                request.require_may_approve()
            run, withhold = request.run, not request.allows(Permission.INSTRUCT)
            decided = approvals.decide(run, approval_id, decision, caller.email, now(), withhold_comment=withhold)
            if decided is run:
                return request
            approval = approvals.find(decided, approval_id)
            facts = {"approval_id": approval_id, "decision": approval.status}
            save = partial(self._save, run, decided, Signal(approval.status))
            if await self._record(caller, "decide_approval", run, request.task.owner_id, save, **facts):
                return Request(approval, decided, request.task, caller)

    async def _adds_words(self, task: Task, inputs: dict[str, Any]) -> bool:
        """A form sends back the values that it was filled with, and those are the owner's."""
        known = task.inputs
        if inputs and task.playbook:
            declared = (await self.playbooks.resolve(task.playbook, task)).definition.inputs
            known = {name: each.default for name, each in declared.items()} | without_nulls(known)
            inputs = without_nulls(inputs)
        return not same_json(known | inputs, known)

    async def _admit(self, run: Run, caller: Caller, action: str, named_run_id: str) -> str:
        ids = {"task_id": run.task_id, "run_id": named_run_id}
        async with self.audit.recording(caller, action, [run.owner_id], run.run_id, **ids) as entry:
            admitted = await self.admission.admit(run)
            entry.confirmed = not admitted.duplicate
        return admitted.run_id

    async def _record(
        self,
        caller: Caller,
        action: str,
        run: Run,
        owner: str | None,
        write: Callable[[], Awaitable[bool]],
        **facts: str,
    ) -> bool:
        """Makes a write to the run, on the audit record. False if the run had changed."""
        version = len(run.attempts), facts.get("approval_id")
        facts |= {"task_id": run.task_id, "run_id": run.run_id}
        async with self.audit.recording(caller, action, [owner, run.owner_id], run.run_id, version, **facts) as entry:
            entry.confirmed = await write()
        return entry.confirmed

    async def _has_run(self, request: KeyedRequest) -> bool:
        """Asked first, since what the first request did stands even if it would be refused today."""
        if await self.runs.on_disk([request.id]):
            return True
        request.require_unanswered()
        return False

    async def _ownership(self, run: Run) -> Ownership:
        try:
            return (await self.tasks.stored(run.task_id)).ownership
        except NotFound:  # CAIPE could leave runs behind when it deleted a task
            return Ownership(run.owner_id)

    async def _save(self, before: Run, after: Run, signal: Signal) -> bool:
        saved = await self.runs.save(before, after, alone=True)
        if saved and (before.in_queue or after.in_queue):
            self.signaller.signal(after.task_id, signal, after.run_id)
        return saved
