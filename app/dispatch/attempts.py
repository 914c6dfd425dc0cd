"""One call to the agent, made under a lease."""

import asyncio
from dataclasses import dataclass, replace
from functools import partial

import structlog

from app.agents.interface import Agent, AgentCall, Ending, Outcome, Owner
from app.agents.transcript import Transcript
from app.approvals.rules import reply_due
from app.clock import now
from app.dispatch.conversation import Conversations
from app.dispatch.leases import Tenure
from app.dispatch.message import message_for
from app.dispatch.outcomes import Patience, conclude, interrupt
from app.live.recorder import recorded, recover
from app.live.store import OutputStore
from app.runs.models import Run
from app.tasks.models import Task

log = structlog.get_logger()


@dataclass(frozen=True)
class Attempts:
    agent: Agent
    patience: Patience
    system_email: str
    output: OutputStore
    conversations: Conversations

    async def make(self, run: Run, task: Task, tenure: Tenure) -> Run:
        """Streams the attempt that `run` has begun, and returns the run as the attempt leaves it."""
        async with recorded(self.output, run) as transcript:
            return await self._make(run, task, tenure, transcript)

    async def _make(self, run: Run, task: Task, tenure: Tenure, transcript: Transcript) -> Run:
        call = self._call(run, task)
        stream = asyncio.create_task(self._stream(run, call, transcript))
        stop = asyncio.create_task(tenure.ended.wait())
        spent, began = run.attempts[-1].running_seconds, now()
        left = task.timeout_seconds and task.timeout_seconds - spent
        try:
            await asyncio.wait([stream, stop], timeout=left, return_when=asyncio.FIRST_COMPLETED)
        finally:
            stop.cancel()
            cut_short = stream.cancel()
        run = run.with_last_attempt(running_seconds=spent + (now() - began).total_seconds())
        if not cut_short:
            return conclude(run, stream.result(), transcript, self.patience, now())

        await asyncio.wait([stream])
        await self._cancel(call, transcript)
        if tenure.cancelled_by:
            return interrupt(run, tenure.cancelled_by, transcript, now())
        run = run.changed(worker_lost=tenure.ended.is_set())
        reason = (
            "The worker had to stop before the agent had finished."
            if tenure.ended.is_set()
            else f"The attempt took longer than timeout_seconds ({task.timeout_seconds})."
        )
        return conclude(run, Outcome(Ending.UNKNOWN, reason), transcript, self.patience, now())

    async def give_up(self, run: Run, task: Task) -> Run:
        """Ends the attempt of a worker that is gone. It may only be cut off, so the agent is told to stop."""
        transcript = await recover(self.output, run)
        await self._cancel(self._call(run, task), transcript)
        outcome = Outcome(Ending.UNKNOWN, "The worker was lost during the attempt.")
        if run.cancelled_by:
            return interrupt(run, run.cancelled_by, transcript, now())
        return conclude(run.changed(worker_lost=True), outcome, transcript, self.patience, now())

    async def _cancel(self, call: AgentCall, transcript: Transcript) -> None:
        await self.agent.cancel(replace(call, bookmark=transcript.bookmark or call.bookmark))

    async def _stream(self, run: Run, call: AgentCall, transcript: Transcript) -> Outcome:
        try:
            return await self.agent.run(replace(call, message=message_for(run)), transcript)
        except Exception as error:  # a fault of ours, which must not leave the run open
            log.error("attempt_crashed", exc_info=error)
            return Outcome(Ending.UNKNOWN, f"The worker met an unexpected {type(error).__name__}; see its log.")

    def _call(self, run: Run, task: Task) -> AgentCall:
        reply = reply_due(run)
        return AgentCall(
            agent_id=run.current_step.dynamic_agent_id or "",
            owner=Owner(task.owner_id or self.system_email, task.owner_sub, run.current_step.scope),
            conversation_id=run.attempts[-1].execution_context_id,
            trace_id=task.id,
            message="",  # a cancellation needs none, and must work even if none can be made
            reply=reply,
            bookmark=run.calls[-1].bookmark if reply and run.calls else None,
            earlier=partial(self.conversations.before, run),
            traceparent=run.traceparent,
            fresh_token=bool(run.playbook or run.approvals),
        )
