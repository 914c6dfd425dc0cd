"""The client for an A2A agent."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from app.agents.a2a.card import Interface, card_url, choose_interface
from app.agents.a2a.replies import Bookmark, TaskReader, text_of
from app.agents.answers import Answer
from app.agents.endpoint import Endpoint, Request
from app.agents.interface import AgentCall, Ending, Outcome, Owner, Probe, Setback
from app.agents.transcript import Transcript

FIRST_POLL_SECONDS = 0.1
LONGEST_POLL_SECONDS = 2.0
MOST_FAILED_POLLS = 5


@dataclass(frozen=True)
class A2aAgent:
    """An `Agent`. Its task outlives a connection, so after a broken stream it is asked how the task went."""

    endpoint: Endpoint

    async def run(self, call: AgentCall, transcript: Transcript) -> Outcome:
        try:
            interface = await self._interface(call.owner)
        except Setback as setback:
            return setback.outcome
        to = await _destination(call)
        reader = TaskReader(transcript, answered=to.asked)
        if to.task_id and interface.streams:
            with suppress(Setback):  # the answer is still worth giving
                _, task = await self.endpoint.look_up(call.owner, interface.get(to.task_id), self.endpoint.refusal)
                reader.recall(task)

        async def read(answer: Answer) -> Outcome:
            if answer.streams:
                return await answer.read_events(lambda event: reader.read(answer, event.json()))
            return reader.read(answer, await answer.whole()) or self.endpoint.unreadable(answer, "a task or a message")

        request = interface.send(text_of(call.reply) if call.reply else call.message, to)
        outcome = await self.endpoint.turn(call, request, read, self.endpoint.refusal)
        if outcome.ending is Ending.UNKNOWN and reader.task_id and outcome != self.endpoint.silent():
            outcome = await self._poll(call.owner, interface.get(reader.task_id), reader)
        if outcome.ending is Ending.UNKNOWN:  # it must not still be at work when the next call begins
            await self.cancel(replace(call, bookmark=transcript.bookmark or call.bookmark))
        return outcome

    async def rejoin(self, call: AgentCall, transcript: Transcript) -> Outcome | None:
        bookmark = _parse_bookmark(call.bookmark)
        if not bookmark.task_id:
            return None
        try:
            interface = await self._interface(call.owner)
        except Setback:
            return None
        outcome = await self._poll(call.owner, interface.get(bookmark.task_id), TaskReader(transcript, bookmark.asked))
        if outcome.ending is Ending.UNKNOWN:
            await self.cancel(call)
        return outcome

    async def cancel(self, call: AgentCall) -> None:
        if task_id := _parse_bookmark(call.bookmark).task_id:
            with suppress(Setback):
                await self.endpoint.stop(call, (await self._interface(call.owner)).cancel(task_id))

    async def probe(self, agent_id: str, owner: Owner) -> Probe:
        try:
            await self._interface(owner)
        except Setback as setback:
            return setback.probe
        return Probe(True, f"{self.endpoint.title} has a usable agent card.")

    async def _interface(self, owner: Owner) -> Interface:
        _, card = await self.endpoint.look_up(owner, Request(card_url(self.endpoint.url)), self.endpoint.refusal)
        return choose_interface(card, self.endpoint)

    async def _poll(self, owner: Owner, request: Request, reader: TaskReader) -> Outcome:
        """The agent has started, so a failure to ask says nothing of how its task went."""
        pause, failures, changed_at = FIRST_POLL_SECONDS, 0, time.monotonic()
        while failures < MOST_FAILED_POLLS:
            if time.monotonic() - changed_at > self.endpoint.timeout_seconds:
                return self.endpoint.silent()
            await asyncio.sleep(pause)
            pause, failures, before = min(2 * pause, LONGEST_POLL_SECONDS), failures + 1, reader.progress
            with suppress(Setback):
                answer, reply = await self.endpoint.look_up(owner, request, self.endpoint.refusal)
                if reply.get("result") and not reply.get("error"):
                    failures = 0
                    if outcome := reader.read(answer, reply):
                        return outcome
            if reader.progress != before:
                changed_at = time.monotonic()
        return Outcome(Ending.UNKNOWN, f"{self.endpoint.title} took the task, and then could not say how it went.")


async def _destination(call: AgentCall) -> Bookmark:
    """An answer goes to the task that asked. A follow-up is a new task in the same context."""
    if call.reply:
        return _parse_bookmark(call.bookmark)
    contexts = [_parse_bookmark(exchange.bookmark).context_id for exchange in await call.earlier()]
    return Bookmark(context_id=next(filter(None, reversed(contexts)), None))


def _parse_bookmark(bookmark: str | None) -> Bookmark:
    return Bookmark.model_validate_json(bookmark or "{}")
