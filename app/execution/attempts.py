"""One call to the agent, made under a lease."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

import structlog

from app.agents.interface import Agent, AgentCall, Ending, Outcome, Streaming
from app.agents.transcript import Transcript
from app.agents.usage import Usage
from app.definitions.tasks.models import Task
from app.execution.calls import CallBuilder
from app.execution.leases import HeldLease, Leases
from app.execution.loop.loops import Loops, show_missing
from app.execution.loop.step_journal import Fenced
from app.execution.observer import Observer
from app.execution.safeguards.meters import Meters, Spending
from app.execution.strategies import JournaledStrategy, RemoteStrategy, Strategy, with_journal
from app.execution.typed_output import checked
from app.kit.clock import now
from app.runs.live.recorder import Recorder
from app.runs.live.store import OutputStore
from app.runs.machine import calls, outcomes
from app.runs.machine.calls import Recording
from app.runs.machine.outcomes import RetryPolicy
from app.runs.message import briefing_for, message_for
from app.runs.models import Lease, Run

log = structlog.get_logger()

WORKER_LOST = Outcome(Ending.UNKNOWN, "The worker was lost during the attempt.")

Store = Callable[[Run, Run | None], Awaitable[Run | None]]
"""Stores a change, unless it is None. Gives None if nothing was stored."""


@dataclass(frozen=True)
class Attempts:
    agent: Agent
    loops: Loops
    observer: Observer
    builder: CallBuilder
    leases: Leases
    policy: RetryPolicy
    output: OutputStore
    meters: Meters
    default_timeout_seconds: float

    def begin(self, run: Run, task: Task, lease: Lease, chat_thread: str | None = None) -> Run:
        """The run as it must be stored before its call is made."""
        return calls.begin(run, self.loops.lease_for(run, lease), self.builder.owner_of(task), chat_thread, now())

    async def make(self, run: Run, task: Task, held: HeldLease, spending: Spending | None = None) -> Run | None:
        """Streams the call that `run` has begun. Returns the run as it ends, or None if another worker is to end it."""
        await self.leases.confirm(held)  # here too, so that waiting for MongoDB is not taken for a slow agent
        strategy = await self._strategy_for(run, held)

        async def answer(call: AgentCall, transcript: Transcript) -> Outcome:
            return await checked(await strategy.stream(call, transcript), call, transcript)

        async def start(call: AgentCall, transcript: Transcript) -> Outcome:
            confirm = partial(self._confirm_lease, held)
            call = replace(call, message=message_for(run), briefing=briefing_for(run, task, now()), before_send=confirm)
            return await self.observer.run(answer, call, transcript)

        return await self._supervise(run, task, held, strategy, start, spending)

    async def end_lost(self, run: Run, task: Task, held: HeldLease, store: Store) -> Run | None:
        """Ends the call of a worker that was lost, whose lease `run` has taken over."""
        if run.journaled:
            return await store(run, await self._take_up(run, held))
        recovered = await self._recover(run)
        if recovered.cancelled_by or not recovered.calls[-1].remote_task_id:
            return await store(run, await self._give_up(recovered, task))
        # Stored first, so that followers leave the lost worker's live copy for this one's.
        return await store(run, recovered) and await store(recovered, await self._rejoin(recovered, task, held))

    async def _strategy_for(self, run: Run, held: HeldLease) -> Strategy:
        if run.journaled:
            return JournaledStrategy(self.loops, run, held, await self.loops.open(run, held))
        return RemoteStrategy(self.agent, self.policy)

    async def _take_up(self, run: Run, held: HeldLease) -> Run | None:
        """Ends a lost worker's call to a model, so that the next one goes on from the journal."""
        if not (journal := await self.loops.take_over(run, held)):
            return None
        recorder = await Recorder.recovered(self.output, run)
        async with recorder.copying():
            show_missing(recorder.transcript, journal)
        used = [each.usage for each in journal.current if each.usage]
        recovered = Recording(recorder.transcript, recorder.pieces, usage=Usage.total(used) if used else None)
        if not (recording := await with_journal(recovered, journal)):
            return None
        run = calls.record(run, recording, Ending.UNKNOWN, now())
        return outcomes.put_back(run, recording, run.cancelled_by, now(), worker_lost=True)

    async def _recover(self, run: Run) -> Run:
        """The run with as much of a lost worker's call as had been copied."""
        recorder = await Recorder.recovered(self.output, run)
        return calls.record(run, Recording(recorder.transcript, recorder.pieces), Ending.UNKNOWN, now())

    async def _rejoin(self, run: Run, task: Task, held: HeldLease) -> Run | None:
        """Follows a recovered call to its end, if the agent can be asked for it."""

        async def follow(call: AgentCall, transcript: Transcript) -> Outcome:
            return await checked(await self.agent.rejoin(call, transcript) or WORKER_LOST, call, transcript)

        return await self._supervise(run, task, held, RemoteStrategy(self.agent, self.policy), follow)

    async def _give_up(self, run: Run, task: Task) -> Run:
        """Ends a recovered call. Its worker may only be cut off, so the agent is told to stop."""
        await self.agent.cancel(self.builder.build(run, task))
        return outcomes.interrupt(run, run.cancelled_by, WORKER_LOST.reason, self.policy, now())

    async def _supervise(
        self,
        run: Run,
        task: Task,
        held: HeldLease,
        strategy: Strategy,
        streaming: Streaming,
        spending: Spending | None = None,
    ) -> Run | None:
        call, recorder, started_at = self.builder.build(run, task), Recorder(self.output, run), now()
        transcript, limit = recorder.transcript, task.timeout_seconds or self.default_timeout_seconds
        async with (
            recorder.copying(),
            self.meters.metering(task, call.agent_id, spending or Spending(run.usage)) as meter,
        ):
            call = replace(call, meter=meter)
            deadline = strategy.deadline(limit - run.attempts[-1].running_seconds)
            outcome = await _within(_guarded(streaming, call, transcript), deadline, held.ended)
            if outcome is None:
                call = replace(call, remote_task_id=transcript.remote_task_id or call.remote_task_id)
                if held.taken_over or (held.draining and call.remote_task_id and recorder.pieces):
                    return None  # the lease lapses, and whoever takes it over asks the agent for the call
                await self.agent.cancel(call)

        if not (recording := await strategy.commit(Recording(transcript, recorder.pieces, started_at, meter.usage))):
            return None
        if outcome is WORKER_LOST:
            return await self._give_up(run, task)
        if outcome is None and held.ended.is_set():
            return strategy.interrupt(calls.record(run, recording, Ending.UNKNOWN, now()), recording, held.cancelled_by)
        return outcomes.conclude(run, outcome or _timed_out(task, limit), recording, self.policy, now())

    async def _confirm_lease(self, held: HeldLease) -> None:
        if not await self.leases.confirm(held):
            await asyncio.Future()  # the call is about to be cancelled, and must send nothing meanwhile


async def _guarded(streaming: Streaming, call: AgentCall, transcript: Transcript) -> Outcome:
    try:
        return await streaming(call, transcript)
    except Fenced:
        return WORKER_LOST
    except Exception as error:  # a fault of ours, which must not leave the run open
        log.error("attempt_crashed", exc_info=error)
        return Outcome(Ending.UNKNOWN, f"The worker met an unexpected {type(error).__name__}; see its log.")


async def _within(call: Awaitable[Outcome], deadline: Awaitable[None], stop: asyncio.Event) -> Outcome | None:
    """None if the call had to be cut short."""
    stream, late, stopped = (
        asyncio.ensure_future(call),
        asyncio.ensure_future(deadline),
        asyncio.create_task(stop.wait()),
    )
    try:
        await asyncio.wait([stream, late, stopped], return_when=asyncio.FIRST_COMPLETED)
    finally:
        late.cancel()
        stopped.cancel()
        cut_short = stream.cancel()
    if not cut_short:
        return stream.result()
    await asyncio.wait([stream])
    return None


def _timed_out(task: Task, limit: float) -> Outcome:
    if task.timeout_seconds:
        return Outcome(Ending.UNKNOWN, f"The attempt took longer than timeout_seconds ({task.timeout_seconds}).")
    advice = "A task can set a timeout_seconds of its own."
    return Outcome(Ending.UNKNOWN, f"The attempt took longer than ATTEMPT_TIMEOUT_SECONDS ({limit:g}). {advice}")
