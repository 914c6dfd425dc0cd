"""What a rerun's dispatcher is given in place of each part that could have an effect, or that knows the present."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from app.agents.interface import Agent, AgentCall, Ending, Outcome, Owner, Probe
from app.agents.tools.toolset import Toolset
from app.agents.transcript import Transcript
from app.definitions.tasks.models import Task
from app.definitions.tasks.store import TaskStore
from app.execution.comparisons.tools import PastResults, ReplayedToolset
from app.execution.leases import HeldLease, Leases
from app.execution.limits.slots import Reservation, Slots, SlotTaken
from app.execution.loop.loops import Loops
from app.execution.loop.step_journal import StepJournal
from app.execution.safeguards.budgets import Budgets, Overrun
from app.kit.clock import now
from app.runs.machine import lifecycle, steps
from app.runs.message import briefing_for
from app.runs.models import Run
from app.runs.steps import EventStep
from app.runs.storage.reruns import SlotHolders
from app.runs.waits import Waits

NOT_A_MODEL = "The agent is no longer a model, and a comparison cannot hold back a remote agent's actions."

T = TypeVar("T")


class NoRemoteAgent(Agent):
    async def run(self, call: AgentCall, transcript: Transcript) -> Outcome:
        return Outcome(Ending.FAILED, NOT_A_MODEL)

    async def cancel(self, call: AgentCall) -> None:
        """Nothing was started."""

    async def probe(self, agent_id: str, owner: Owner) -> Probe:
        return Probe(False, NOT_A_MODEL)


class ChangedTask(TaskStore):
    """It has no connection, so nothing can be written through it."""

    def __init__(self, task: Task) -> None:
        self._task = task

    async def find(self, task_id: str) -> Task:
        return self._task

    async def recent(self, task_id: str) -> Task:
        return self._task


class BudgetsWithoutPause(Budgets):
    async def pause(self, task: Task, overrun: Overrun) -> None:
        """The comparison stops, and the task is left as it is."""


@dataclass(frozen=True)
class ReplayedLoops(Loops):
    task: Task
    past_run: Run
    past: PastResults

    async def run(
        self, run: Run, held: HeldLease, journal: StepJournal, call: AgentCall, transcript: Transcript
    ) -> Outcome:
        then = briefing_for(run, self.task, self.past_run.started_at)
        return await super().run(run, held, journal, replace(call, briefing=then), transcript)

    def _toolset(self, run: Run) -> Toolset:
        return ReplayedToolset(**vars(super()._toolset(run)), past=self.past)


class PastEvents(Waits):
    """A step that waits gets the event that ended the same wait in the past run."""

    def __init__(self, past_run: Run) -> None:
        self._ended = [step for step in past_run.steps if isinstance(step, EventStep) and step.event_key]

    async def check(self, run: Run) -> Run:
        step, used = run.current_step, {each.event_key for each in run.steps if isinstance(each, EventStep)}
        assert isinstance(step, EventStep)
        wanted = (step.wait_for.event_type, step.wait_for.correlation)
        for past in self._ended:
            if past.event_key not in used and (past.wait_for.event_type, past.wait_for.correlation) == wanted:
                return steps.end_wait(run, past.event_key or "", past.result or "", now())
        error = f"Step {step.name!r}: the past run got no such event, and a comparison waits for none."
        return lifecycle.abort(run, error, now())


class SharedSlots(Slots):
    """The slots of the real runs, each of which is held among them for as long as a rerun has it."""

    def __init__(self, slots: Slots, leases: Leases, holders: SlotHolders) -> None:
        self._slots = slots
        self._real_leases = leases
        self._holders = holders

    def close(self) -> None:
        self._slots.close()

    async def use(
        self,
        run: Run,
        work: Callable[[Reservation], Awaitable[T]],
        still_wanted: Callable[[], Awaitable[object]] | None = None,
        name: str | None = None,
    ) -> T | None:
        async def hold(grant: Reservation) -> T:
            lease = self._real_leases.issue(grant.slot)
            if not (holder := await self._holders.add(lease)):
                raise SlotTaken
            try:
                with self._real_leases.hold(holder, lease):
                    return await work(grant)
            finally:
                await self._holders.remove(holder)

        return await self._slots.use(run, hold, still_wanted, name)
