"""Carries out what `next_action` asks for, other than a call: reads what the transition needs, and stores it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from app.definitions.playbooks.library import Library
from app.definitions.playbooks.models import Version
from app.definitions.tasks.models import Task
from app.execution.attempts import Attempts
from app.execution.fan_out import FanOut
from app.execution.finalization.finalizer import Finalizer
from app.execution.leases import Leases
from app.kit.clock import now
from app.kit.errors import BadRequest
from app.runs.machine import commands, debounce, lifecycle, steps
from app.runs.machine.next_action import Action, withdraw
from app.runs.models import Run, State
from app.runs.preparation import Preparation
from app.runs.storage.store import RunStore
from app.runs.waits import Waits


@dataclass(frozen=True)
class ActionResult:
    action: Action
    before: Run
    after: Run
    superseded: Sequence[str] = ()  # run ids

    @property
    def failed(self) -> bool:
        """The run failed, or its call did and will be tried again."""
        requeued = self.after.state is State.QUEUED and self.after.reason is not None
        return self.after.state.status == "failed" or (requeued and self.action in (Action.CALL_AGENT, Action.RECOVER))

    @property
    def answered(self) -> bool:
        """The run's last call succeeded, and the run has left its queue."""
        return self.action is Action.CALL_AGENT and self.after.state is State.SUCCESS and not self.after.in_queue

    @property
    def outcome(self) -> str:
        """It holds no content, so Temporal may see it."""
        if self.superseded:
            return f"run {self.after.superseded_by} supersedes {', '.join(self.superseded)}"
        if self.after.step > self.before.step:
            return "next step"
        state = "to be retried" if self.failed and not self.after.state.finished else self.after.state.value
        return f"{state} ({self.after.reason})" if self.after.reason else state


@dataclass(frozen=True)
class Actions:
    runs: RunStore
    playbooks: Library
    preparation: Preparation
    waits: Waits
    leases: Leases
    attempts: Attempts
    fan_out: FanOut
    finalizer: Finalizer

    async def perform(self, action: Action, run: Run, task: Task) -> ActionResult | None:
        """None if someone else changed the run first."""
        match action:
            case Action.DEBOUNCE:
                return await self._debounce(run)
            case Action.RECOVER:
                after = await self._recover(run, task)
            case Action.FINALIZE:
                after = await self.finalizer.finalize(run, task)
            case _:
                after = await self.finalizer.record(run, await self._changed(action, run, task), task)
        return ActionResult(action, run, after) if after else None

    async def _changed(self, action: Action, run: Run, task: Task) -> Run:
        """For the actions that are one transition."""
        match action:
            case Action.HAND_OVER:
                return commands.hand_over(run, task, now())
            case Action.WITHDRAW:
                return withdraw(run, task, now()) or run
            case Action.LOAD_PLAYBOOK:
                return await self._with_playbook(run, task)
            case Action.LOAD_PREVIOUS:
                return await self.preparation.load_previous(run)
            case Action.EVALUATE_WHEN:
                return await self.preparation.evaluate_when(run)
            case Action.LIST_ITEMS:
                listed, items = await self.preparation.list_items(run)
                await self.runs.items.insert(listed, items)
                return listed
            case Action.BEGIN_WAIT:
                return steps.begin_wait(run, now())
            case Action.CHECK_EVENT:
                return await self.waits.check(run)
            case Action.REQUEST_APPROVAL:
                return steps.request_approval(run, self.attempts.policy.approval_ttl, now())
        raise AssertionError(action)

    async def _recover(self, leased: Run, task: Task) -> Run | None:
        """Waits for the worker that holds the lease, and takes over if it is gone."""
        run = leased.scheduling.lease and await self.leases.take_over(leased, leased.scheduling.lease)
        if not (run and run.scheduling.lease):
            return None
        with self.leases.hold(run.run_id, run.scheduling.lease) as held:
            if run.unreadable:
                return await self.finalizer.record_call(run, lifecycle.abort(run, run.why_unreadable, now()), task)
            if run.fans_out:
                return await self.fan_out.recover(run, task, held)
            return await self.attempts.end_lost(run, task, held, partial(self.finalizer.record_call, task=task))

    async def _debounce(self, first: Run) -> ActionResult | None:
        """`first` leaves the queue last, so after a crash it is simply dispatched again."""
        burst = first.scheduling.burst
        assert burst
        *older, newest = debounce.members(first, burst, await self.runs.others_of_burst(first, burst.key))
        after = debounce.supersede(first, newest, now()) if older else debounce.release(first)
        if older:
            if not await self.runs.save(newest, debounce.inherit(newest, burst)):
                return None
            await self.runs.pass_on_superseded(older, newest.run_id, burst.since)
            for run in reversed(older[1:]):
                await self.runs.save(run, debounce.supersede(run, newest, now()))
        result = ActionResult(Action.DEBOUNCE, first, after, [run.run_id for run in older])
        return result if await self.runs.save(first, after) else None

    async def _with_playbook(self, run: Run, task: Task) -> Run:
        try:
            read_only = task.read_only and run.origin.trigger != "fallback"
            return self.preparation.load_playbook(run, await self._version(run, task), read_only=read_only)
        except BadRequest as refusal:
            return lifecycle.abort(run, str(refusal), now())

    async def _version(self, run: Run, task: Task) -> Version:
        if not run.plan.playbook:
            raise BadRequest("The run has neither steps nor a playbook.")
        try:
            return await self.playbooks.resolve(run.plan.playbook, task)
        except BadRequest:
            if run.origin.trigger != "fallback":
                raise
            # A fallback that was chosen before a hand-over is the last owner's, and the task has a copy.
            copy = task.fallback
            if not copy and task.playbook:
                copy = (await self.playbooks.resolve(task.playbook, task)).definition.fallback
            return await self.playbooks.resolve(copy or run.plan.playbook, task)
