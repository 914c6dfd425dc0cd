"""One call to a tool: granted, checked, approved if it has to be, and journaled so that no write is made twice."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from app.agents.interface import AgentCall, CallError, Ending, Outcome, outcome_of_question
from app.agents.questions import LARGEST_QUESTION_BYTES, Question, ToolCall
from app.agents.tools.grants import Grant
from app.agents.tools.interface import Tool
from app.agents.tools.toolset import Toolset
from app.agents.transcript import Transcript
from app.execution.loop.step_journal import BRIEF_LINGER_SECONDS, StepJournal
from app.kit.ids import derived_id
from app.runs.approvals import Approval
from app.runs.journal import JournalEntry, ToolRequest, json_text, json_value
from app.runs.models import Run
from app.runs.steps import ToolStep

CUT_SHORT = "The attempt was stopped during the call."
TOO_LARGE_TO_APPROVE = (
    f"This call needs a person's approval, which cannot be asked for arguments over {LARGEST_QUESTION_BYTES} bytes."
)


class ApprovalNeeded(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


@dataclass(frozen=True)
class ToolCalls:
    """For the call to its agent that `run` has under way."""

    run: Run
    call: AgentCall
    toolset: Toolset
    tools: Mapping[str, Tool]  # as `toolset` lists them
    journal: StepJournal
    transcript: Transcript

    def is_write(self, number: int, request: ToolRequest) -> bool:
        """A call that was begun as a write stays one, whatever has become of its grant."""
        known = (self.tools.get(request.tool), self.journal.entries.get(number))
        return any(each and each.grant in (Grant.WRITE, Grant.ASK) for each in known)

    async def make(self, number: int, request: ToolRequest) -> JournalEntry:
        """Returns the call's settled entry, which the journal may have had already.

        Raises `ApprovalNeeded`, or `CallError` if the call could not be sent or is a write whose outcome is unknown.
        """
        if earlier := self.journal.entries.get(number):
            if earlier.settled:
                return earlier
            if earlier.in_doubt:
                raise CallError(Ending.UNKNOWN, earlier.result or CUT_SHORT)
        tool, arguments = self.tools.get(request.tool), json.loads(request.arguments)
        entry = self.journal.begin(
            number,
            kind="tool",
            tool=request.tool,
            arguments=request.arguments,
            grant=tool and tool.grant,
            resolved_by=earlier and earlier.resolved_by,
        )
        shown = ToolCall(name=request.tool, arguments=request.arguments)
        question = Question(kind="tool_approval", tools=[shown], call_id=entry.id)
        decided = _decision_on(self.run, question)
        if decided and decided.status == "rejected":
            return self._decline(entry, "rejected", _rejection(decided))
        if tool is None:
            return self._decline(entry, "refused", f"The agent has no tool '{request.tool}'.")
        if problem := await self.toolset.check(self.call.owner, tool, arguments):
            return self._decline(entry, "refused", problem)
        if tool.grant is Grant.ASK and not decided:
            if not (asking := outcome_of_question(question)).question:
                return self._decline(entry, "refused", TOO_LARGE_TO_APPROVE)
            self.journal.add(entry, state=Ending.ASKED)
            raise ApprovalNeeded(asking)
        return await self._send(entry, tool, arguments, write=self.is_write(number, request))

    async def _send(self, entry: JournalEntry, tool: Tool, arguments: dict[str, Any], *, write: bool) -> JournalEntry:
        sent = False

        async def before_send() -> None:
            """As late as can be, since from here on a crash leaves the write for a person to resolve."""
            nonlocal sent
            if write:
                self.journal.add(entry)
                await self.journal.commit()
            await self.call.before_send()
            sent = True

        show_start(self.transcript, entry)
        try:
            key = derived_id("call", entry.id)
            result = await self.toolset.call(self.call.owner, tool, arguments, key=key, before_send=before_send)
        except CallError as error:
            reason, unknown = error.outcome.reason, error.outcome.ending is Ending.UNKNOWN
            if unknown and sent and not write:
                return self._broken_read(entry, reason)
            self._end(entry, Ending.UNKNOWN if unknown and sent else Ending.NOT_STARTED, reason)
            if unknown and not sent:
                raise CallError(Ending.NOT_STARTED, reason) from None
            raise
        except BaseException:
            if write:
                self._end(entry, Ending.UNKNOWN if sent else Ending.NOT_STARTED, CUT_SHORT)
            raise
        structured = None if result.structured is None else json_text(result.structured)
        state = Ending.FAILED if result.is_error else Ending.DONE
        entry = self._end(entry, state, result.text, cut=result.cut, structured=structured)
        if write:
            self.journal.flush_within(BRIEF_LINGER_SECONDS)
        return entry

    def _broken_read(self, entry: JournalEntry, reason: str) -> JournalEntry:
        """A model may ask again, or do without. A tool step is retried."""
        entry = self._end(entry, Ending.FAILED, reason)
        if isinstance(self.run.current_step, ToolStep):
            raise CallError(Ending.NOT_STARTED, reason)
        return entry

    def _decline(self, entry: JournalEntry, state: str, why: str) -> JournalEntry:
        show_start(self.transcript, entry)
        return self._end(entry, state, why)

    def _end(self, entry: JournalEntry, state: Ending | str, result: str, **changes: Any) -> JournalEntry:
        entry = self.journal.end(entry, state, result, **changes)
        show_end(self.transcript, entry)
        return entry


def show_start(transcript: Transcript, entry: JournalEntry) -> None:
    transcript.start_tool(entry.id, entry.tool or "", json_value(entry.arguments or "null"))


def show_end(transcript: Transcript, entry: JournalEntry) -> None:
    state = "" if entry.state in (Ending.DONE, Ending.FAILED) else str(entry.state)
    transcript.end_tool(entry.id, entry.result or "", failed=entry.state != Ending.DONE, state=state)


def _decision_on(run: Run, question: Question) -> Approval | None:
    """Only for this very call and these arguments. What was approved for one owner says nothing of another."""
    last = next((each for each in reversed(run.approvals) if each.question == question), None)
    approved = last and last.status == "approved" and last.decided_for == run.workspace
    return last if approved or (last and last.status == "rejected") else None


def _rejection(approval: Approval) -> str:
    comment = f" Their comment: {approval.comment}" if approval.comment and not approval.comment_withheld else ""
    return f"A person rejected this call, so it was not made.{comment}"
