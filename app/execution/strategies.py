"""How a call to a remote agent differs from one whose loop the service runs itself."""

import asyncio
from dataclasses import dataclass, replace

from app.agents.interface import Agent, AgentCall, CallError, Outcome
from app.agents.transcript import Transcript
from app.execution.leases import HeldLease
from app.execution.loop.loops import Loops
from app.execution.loop.step_journal import Fenced, StepJournal
from app.kit.clock import now
from app.runs.machine import outcomes
from app.runs.machine.calls import Recording
from app.runs.machine.outcomes import RetryPolicy
from app.runs.models import Run

WORKER_STOPPED = "The worker had to stop before the agent had finished."


@dataclass(frozen=True)
class RemoteStrategy:
    """The agent has a loop of its own, so nobody knows what a call that is cut short has done."""

    agent: Agent
    policy: RetryPolicy

    async def stream(self, call: AgentCall, transcript: Transcript) -> Outcome:
        try:
            await call.meter.check()  # a remote agent reports no usage, so any cost cap forbids the call
        except CallError as error:
            return error.outcome
        return await self.agent.run(call, transcript)

    async def deadline(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def commit(self, recording: Recording) -> Recording | None:
        return recording

    def interrupt(self, run: Run, recording: Recording, cancelled_by: str | None) -> Run:
        return outcomes.interrupt(run, cancelled_by, WORKER_STOPPED, self.policy, now())


class JournaledStrategy:
    """Calls a model or a tool, and any worker can go on from the journal. That needs MongoDB throughout, so an outage
    uses up none of the attempt's time."""

    def __init__(self, loops: Loops, run: Run, held: HeldLease, journal: StepJournal) -> None:
        self._loops, self._run, self._held, self._journal = loops, run, held, journal
        self._stalled_before = held.stalled_seconds

    async def stream(self, call: AgentCall, transcript: Transcript) -> Outcome:
        return await self._loops.run(self._run, self._held, self._journal, call, transcript)

    async def deadline(self, seconds: float) -> None:
        await self._loops.leases.sleep_without_stalls(self._held, seconds)

    async def commit(self, recording: Recording) -> Recording | None:
        if not (committed := await with_journal(recording, self._journal)):
            return None
        await self._loops.leases.confirm(self._held)  # which notes an outage that has only just ended
        return replace(committed, stalled_seconds=self._held.stalled_seconds - self._stalled_before)

    def interrupt(self, run: Run, recording: Recording, cancelled_by: str | None) -> Run:
        return outcomes.put_back(run, recording, cancelled_by, now())


Strategy = RemoteStrategy | JournaledStrategy


async def with_journal(recording: Recording, journal: StepJournal) -> Recording | None:
    """The run may say only what the journal has on disk. None if another worker has taken the journal over."""
    try:
        await journal.commit()
    except Fenced:
        return None
    current = journal.current
    progressed = any(each.settled for each in current)
    return replace(recording, in_journal=bool(current), progressed=progressed, unknown_write=journal.unknown_write)
