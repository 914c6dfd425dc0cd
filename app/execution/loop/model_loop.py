"""The loop itself: ask the model, make the calls that it wants, and ask again."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from app.agents.interface import CallError, Ending, Outcome
from app.agents.models.conversation import Model, PromptTooLong, Reply, ToolDefinition, UserMessage
from app.execution.loop.history import History, replies_in
from app.execution.loop.tool_calls import ApprovalNeeded, ToolCalls
from app.runs.journal import JournalEntry, ToolRequest, json_text

READS_AT_ONCE = 8


@dataclass
class ModelLoop:
    """Goes on from wherever its journal ends. It writes to the journal, and leaves the last commit to its caller."""

    model: Model
    calls: ToolCalls
    history: History  # the conversation's earlier runs
    max_tool_calls: int
    at_boundary: Callable[[], Awaitable[None]]  # awaited between calls, where the loop can be stopped at no loss

    def __post_init__(self) -> None:
        self._call, self._journal, self._transcript = self.calls.call, self.calls.journal, self.calls.transcript
        # An automatic retry gets no new allowance, or a model that never stops could go on for ever.
        since = self.calls.run.first_attempt_since_resumed
        recent = [each for each in self._journal.entries.values() if each.attempt >= since and each.settled]
        self._tool_calls_left = self.max_tool_calls - sum(each.kind == "tool" for each in recent)
        self._repaired = any(each.repair for each in recent)
        first = self._journal.entries.get(1)
        self._briefing = first.briefing if first else self._call.briefing  # the same again, for the host's cache

    async def run(self) -> Outcome:
        """Raises `CallError`."""
        reply = self._replay() or await self._ask()
        try:
            while reply.requests:
                await self._make_calls(reply)
                self.history.add_results(reply, self._journal.entries)
                await self.at_boundary()
                reply = await self._ask()
        except ApprovalNeeded as asking:
            return asking.outcome
        expected = self._call.output
        if expected and not self._repaired and (wrong := await expected.mismatch(reply.result or "")):
            self._transcript.begin_passage()
            reply = await self._ask(repair=expected.repair_prompt(wrong))
        self._transcript.finish(reply.result or "")
        return Outcome(Ending.DONE)

    def _replay(self) -> JournalEntry | None:
        """Brings the history up to the model's last reply, and returns that."""
        self.history.messages.append(UserMessage("\n\n".join(filter(None, (self._call.message, self._briefing)))))
        last = None
        for reply in replies_in(self._journal.entries):
            if last:
                self.history.add_results(last, self._journal.entries)
            if reply.repair:
                self.history.messages.append(UserMessage(reply.repair))
            self.history.add_reply(last := reply)
        if last:
            self.history.drop_before(last.dropped_before)
        return last

    async def _ask(self, repair: str | None = None) -> JournalEntry:
        """A repair is asked for without tools, so that it can do nothing twice."""
        if repair:
            self.history.messages.append(UserMessage(repair))
        while True:
            try:
                reply = await self._request(() if repair else self._definitions, repair)
            except PromptTooLong:
                if not (count := self.history.drop_older_half()):
                    raise
                results = "result was" if count == 1 else f"{count} results were"
                self._transcript.warn(f"The conversation outgrew the model's context, so its oldest {results} dropped.")
            else:
                self.history.add_reply(reply)
                return reply

    async def _request(self, tools: Sequence[ToolDefinition], repair: str | None) -> JournalEntry:
        number = max(self._journal.entries, default=0) + 1
        briefing = self._briefing if number == 1 else None
        entry = self._journal.begin(
            number, kind="model", briefing=briefing, repair=repair, dropped_before=self.history.dropped_before
        )
        schema = self._call.output.schema if self._call.output else None
        try:
            reply = await self.model.request(self._call, self.history.messages, self._transcript, tools, schema)
        except CallError as error:
            if error.outcome.ending in (Ending.UNKNOWN, Ending.NOT_STARTED, Ending.FAILED):  # the host took it
                self._journal.end(entry, Ending.FAILED, error.outcome.reason, usage=self._call.meter.latest)
            if error.outcome.ending is Ending.UNKNOWN:  # it has no effect but its cost, so it is safe to make again
                raise CallError(Ending.NOT_STARTED, error.outcome.reason) from None
            raise
        return self._journal.end(
            entry, Ending.DONE, reply.text, reply=reply.stored, requests=_requests_in(reply), usage=reply.usage
        )

    async def _make_calls(self, reply: JournalEntry) -> None:
        """In the model's order, except that reads which follow one another go side by side."""
        known = self._journal.entries
        due = [each for each in reply.numbered_requests if not (each[0] in known and known[each[0]].settled)]
        allowed = due[: max(self._tool_calls_left, 0)]
        for is_write, group in groupby(allowed, lambda each: self.calls.is_write(*each)):
            requests, size = list(group), 1 if is_write else READS_AT_ONCE
            for start in range(0, len(requests), size):
                await self.at_boundary()
                await self._make_together(requests[start : start + size])
        self._tool_calls_left -= len(allowed)
        if len(allowed) < len(due):
            reason = f"The model wanted more than max_tool_calls ({self.max_tool_calls})."
            raise CallError(Ending.FAILED, f"{reason} Resume the run to let it go on for as many again.")

    async def _make_together(self, requests: Sequence[tuple[int, ToolRequest]]) -> None:
        """One that fails does not stop the others, whose results are then kept."""
        for result in await asyncio.gather(*(self.calls.make(*each) for each in requests), return_exceptions=True):
            if isinstance(result, BaseException):
                raise result

    @cached_property
    def _definitions(self) -> list[ToolDefinition]:
        return [ToolDefinition(tool.name, tool.description, tool.schema) for tool in self.calls.tools.values()]


def _requests_in(reply: Reply) -> list[ToolRequest]:
    return [
        ToolRequest(tool=each.tool, arguments=json_text(each.arguments), model_id=each.id) for each in reply.tool_calls
    ]
