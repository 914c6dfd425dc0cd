"""What a model is sent: the conversation so far, rebuilt from the journal."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from app.agents.interface import Ending, Exchange
from app.agents.models.conversation import AssistantMessage, Message, ToolMessage, UserMessage
from app.runs.journal import JournalEntry, ToolRequest

DROPPED = "[This result was dropped, because the conversation had outgrown the model's context.]"
NOT_MADE = "This call was not made."
IN_DOUBT = "Nobody knows whether this call took effect."


@dataclass
class History:
    messages: list[Message] = field(default_factory=list)
    dropped_before: int = 0  # the index of the first message whose result is still whole

    def add_exchange(self, exchange: Exchange, entries: Mapping[int, JournalEntry]) -> None:
        """An earlier run of the conversation, with the tool calls that led to its answer."""
        self.messages.append(UserMessage(exchange.message))
        for reply in replies_in(entries):
            if reply.requests:
                self.add_reply(reply)
                self.add_results(reply, entries)
        self.messages.append(AssistantMessage(exchange.answer))

    def add_reply(self, reply: JournalEntry) -> None:
        self.messages.append(AssistantMessage(reply.result or "", reply.reply))

    def add_results(self, reply: JournalEntry, entries: Mapping[int, JournalEntry]) -> None:
        self.messages += (_result(request, entries.get(number)) for number, request in reply.numbered_requests)

    def drop_before(self, index: int) -> None:
        for place, result in self._droppable().items():
            if place < index:
                self.messages[place] = replace(result, text=DROPPED)
        self.dropped_before = max(index, self.dropped_before)

    def drop_older_half(self) -> int:
        """Of the results, by size, so that a few tries find what fits. Returns how many it dropped."""
        results = self._droppable()
        excess = sum(len(each.text) for each in results.values()) / 2
        for count, (place, result) in enumerate(results.items(), 1):
            if (excess := excess - len(result.text)) <= 0:
                self.drop_before(place + 1)
                return count
        return 0

    def _droppable(self) -> dict[int, ToolMessage]:
        return {
            place: each
            for place, each in enumerate(self.messages[self.dropped_before :], self.dropped_before)
            if isinstance(each, ToolMessage) and len(each.text) > len(DROPPED)
        }


def replies_in(entries: Mapping[int, JournalEntry]) -> Iterator[JournalEntry]:
    return (each for _, each in sorted(entries.items()) if each.kind == "model" and each.state == Ending.DONE)


def _result(request: ToolRequest, entry: JournalEntry | None) -> ToolMessage:
    if entry and entry.settled:
        return ToolMessage(request.model_id, entry.result or "", failed=entry.state != Ending.DONE)
    return ToolMessage(request.model_id, IN_DOUBT if entry and entry.in_doubt else NOT_MADE, failed=True)
