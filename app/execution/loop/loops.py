"""Gives a run its journal and its loop, and takes the journal over from a worker that was lost."""

import secrets
from dataclasses import dataclass, replace
from functools import partial

from app.agents.directory import Directory
from app.agents.endpoint import NOTHING_TO_NARROW
from app.agents.interface import AgentCall, CallError, Ending, Outcome
from app.agents.stored_events import piece_of
from app.agents.tools.toolset import Toolset
from app.agents.transcript import Transcript
from app.execution.calls import CallBuilder, exchange_of
from app.execution.leases import HeldLease, Leases
from app.execution.loop.history import History
from app.execution.loop.model_loop import ModelLoop
from app.execution.loop.step_journal import StepJournal
from app.execution.loop.tool_calls import ToolCalls, show_end, show_start
from app.execution.loop.tool_step import call_tool
from app.kit.storage.mongo import through_outages
from app.runs.journal import Record, latest_entries, sequence_id
from app.runs.models import Lease, Run
from app.runs.steps import ToolStep
from app.runs.storage.journal import Journal

LOST_IN_CALL = "The worker was lost during the call."
HAPPENED = "The call took effect, as a person has confirmed. Its result was lost."
DID_NOT_HAPPEN = "The call took no effect, as a person has confirmed."


@dataclass(frozen=True)
class Loops:
    directory: Directory
    journal: Journal
    builder: CallBuilder
    leases: Leases

    def lease_for(self, run: Run, lease: Lease) -> Lease:
        """Journaled if the current step has items, or calls a tool or a model. Any other agent has its own loop."""
        step = run.agent_step
        ours = isinstance(step, ToolStep) or self.directory.model_of(step.dynamic_agent_id or "") is not None
        return lease.model_copy(update={"journaled": run.fans_out or ours})

    async def open(self, run: Run, held: HeldLease) -> StepJournal:
        first_call = run.attempt_number == 1 and not run.latest_call
        journal = self._journal_of(run, held, [] if first_call else await self._records(run))
        _resolve(journal, run)
        return journal

    async def take_over(self, run: Run, held: HeldLease) -> StepJournal | None:
        """Its last writer may only be frozen, and is shut out first. None if the lease has been lost in turn."""
        while not held.taken_over:
            journal = self._journal_of(run, held, await self._records(run))
            if await journal.fence():
                _resolve(journal, run)
                if (write := journal.unknown_write) and write.state == "running":
                    journal.end(write, Ending.UNKNOWN, LOST_IN_CALL)
                return journal
        return None

    async def run(
        self, run: Run, held: HeldLease, journal: StepJournal, call: AgentCall, transcript: Transcript
    ) -> Outcome:
        if write := journal.unknown_write:
            return Outcome(Ending.UNKNOWN, write.result or LOST_IN_CALL)
        if refusal := await self.directory.refusal(call):
            return refusal
        toolset = self._toolset(run)
        if call.owner.scope and not self._sends_owner_token(run, call.agent_id, toolset):
            return NOTHING_TO_NARROW
        if not (toolset or journal.entries):  # nothing can be done twice, so the run's own document is record enough
            journal = StepJournal(run)
        try:
            tools = await toolset.list(call.owner, fresh_token=call.fresh_token)
            calls = ToolCalls(run, call, toolset, tools, journal, transcript)
            if isinstance(step := run.current_step, ToolStep):
                return await call_tool(step, calls)
            model = self.directory.model_of(call.agent_id)
            assert model
            limit = self.directory.named[call.agent_id].entry.max_tool_calls
            at_boundary = partial(self.leases.leave_if_draining, held)
            return await ModelLoop(model, calls, await self._earlier(run), limit, at_boundary).run()
        except CallError as error:
            if error.outcome.ending is Ending.UNAVAILABLE and transcript.text and not toolset:
                return replace(error.outcome, ending=Ending.NOT_STARTED)  # it has output to keep, so it uses an attempt
            return error.outcome

    def _toolset(self, run: Run) -> Toolset:
        step = run.agent_step
        granted = self.directory.tools_of(step.dynamic_agent_id or "")
        return granted.narrowed(run.plan.tools).narrowed(step.tools, read_only=step.read_only)

    def _sends_owner_token(self, run: Run, agent_id: str, toolset: Toolset) -> bool:
        """Whether a scope has anything to narrow. A follow-up that is left no tool is judged by all of its agent's."""
        if (toolset or self.directory.tools_of(agent_id)).sends_owner_token:
            return True
        model = None if isinstance(run.current_step, ToolStep) else self.directory.named[agent_id]
        return bool(model and model.entry.owner_token)

    async def _earlier(self, run: Run) -> History:
        history, earlier = History(), await self.builder.earlier_runs(run)
        sequences = [sequence_id(each, (each.last_attempt_sent or each).step) for each in earlier]
        records = await through_outages(lambda: self.journal.records(earlier, sequences)) if earlier else []
        for each, sequence in zip(earlier, sequences, strict=True):
            entries = latest_entries(record for record in records if record.sequence == sequence)
            history.add_exchange(exchange_of(each, run), entries)
        return history

    async def _records(self, run: Run) -> list[Record]:
        return await through_outages(lambda: self.journal.records([run], [sequence_id(run, run.step)]))

    def _journal_of(self, run: Run, held: HeldLease, records: list[Record]) -> StepJournal:
        writer = secrets.token_hex(8)  # not the lease's token, under which an item may open its journal again

        async def append(record: Record) -> bool:
            # A worker that lost its lease before it read the journal would find the next position free.
            await self.leases.confirm(held)
            return not held.taken_over and await through_outages(lambda: self.journal.append(run, record, writer))

        return StepJournal(run, records, append)


def show_missing(transcript: Transcript, journal: StepJournal) -> None:
    """Adds the tool calls that a lost worker had journaled, but had not copied to the live output."""
    shown = {(piece.kind, piece.call_id) for piece in map(piece_of, transcript.events) if piece}
    for entry in journal.current:
        if entry.kind == "tool" and entry.finished_at:
            if ("tool_start", entry.id) not in shown:
                show_start(transcript, entry)
            if ("tool_end", entry.id) not in shown:
                show_end(transcript, entry)


def _resolve(journal: StepJournal, run: Run) -> None:
    write, asked = journal.unknown_write, run.unknown_write
    if write and asked and (outcome := asked.outcome_of(write.id, write.attempt)):
        state, result = (Ending.DONE, HAPPENED) if outcome == "happened" else (Ending.NOT_STARTED, DID_NOT_HAPPEN)
        journal.add(write, state=state, result=result, resolved_by=asked.resolved_by)
