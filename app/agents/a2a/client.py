"""The client for an A2A agent."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from app.agents.a2a.card import Interface, card_url, choose_interface
from app.agents.a2a.replies import UNREADABLE, Bookmark, TaskReader
from app.agents.answers import AgentResponse
from app.agents.endpoint import Endpoint, Request
from app.agents.interface import AgentCall, CallError, Ending, Outcome, Owner, Probe
from app.agents.refusals import error_in
from app.agents.text import as_sentences
from app.agents.transcript import Transcript

FIRST_POLL_SECONDS = 0.1
LONGEST_POLL_SECONDS = 2.0
MOST_FAILED_POLLS = 5
MAX_REPLY_BYTES = 16 * 2**20  # a task comes with its files in it, and no part of it can be read without the rest


@dataclass(frozen=True)
class A2aAgent:
    """An `Agent`. Its task outlives a connection, so after a broken stream it is asked how the task went."""

    endpoint: Endpoint

    async def run(self, call: AgentCall, transcript: Transcript) -> Outcome:
        to = await _destination(call)
        reader = TaskReader(transcript, to)
        try:
            interface = await self._interface(call.owner)
            if to.task_id and interface.streams:
                await self._recall(call.owner, interface.get(to.task_id), reader)
        except CallError as failure:
            return failure.outcome

        async def read(answer: AgentResponse) -> Outcome:
            if answer.streams:
                return await answer.read_events(partial(reader.read_event, answer))
            outcome = reader.read_reply(answer, await answer.whole())
            return outcome or self.endpoint.unreadable(answer, "a task or a message")

        outcome = await self.endpoint.turn(call, interface.send(call, to), read, self.endpoint.refusal)
        if outcome.ending is Ending.UNKNOWN and reader.task_id and outcome != self.endpoint.silent():
            outcome = await self._poll(call.owner, interface.get(reader.task_id), reader)
        return await self._leave(call, transcript, outcome)

    async def rejoin(self, call: AgentCall, transcript: Transcript) -> Outcome | None:
        bookmark = _parse_bookmark(call.remote_task_id)
        if not bookmark.task_id:
            return None
        try:
            interface = await self._interface(call.owner)
        except CallError:
            return None
        transcript.set_remote_task_id(bookmark.model_dump_json())
        outcome = await self._poll(call.owner, interface.get(bookmark.task_id), TaskReader(transcript, bookmark))
        return await self._leave(call, transcript, outcome)

    async def cancel(self, call: AgentCall) -> None:
        if task_id := _parse_bookmark(call.remote_task_id).task_id:
            with suppress(CallError):
                await self.endpoint.stop(call, (await self._interface(call.owner)).cancel(task_id))

    async def probe(self, agent_id: str, owner: Owner) -> Probe:
        try:
            await self._interface(owner)
        except CallError as failure:
            return failure.probe
        return Probe(True, f"{self.endpoint.title} has a usable agent card.")

    async def _interface(self, owner: Owner) -> Interface:
        _, card = await self.endpoint.look_up(owner, Request(card_url(self.endpoint)), self.endpoint.refusal)
        return choose_interface(card, self.endpoint)

    async def _recall(self, owner: Owner, request: Request, reader: TaskReader) -> None:
        answer, reply = await self.endpoint.look_up(owner, request, self.endpoint.refusal)
        if not reader.recall(reply):
            reason = f"{self.endpoint.title} cannot show the task that asked."
            raise CallError(Ending.FAILED, as_sentences(reason, answer.quote(error_in(reply))))

    async def _poll(self, owner: Owner, request: Request, reader: TaskReader) -> Outcome:
        """The agent has started, so a failure to ask says nothing of how its task went."""
        pause, failures, changed_at = FIRST_POLL_SECONDS, 0, time.monotonic()
        problem = ""
        while failures < MOST_FAILED_POLLS:
            if (patience := changed_at + self.endpoint.timeout_seconds - time.monotonic()) <= 0:
                return self.endpoint.silent()
            await asyncio.sleep(min(pause, patience))
            pause, before = min(2 * pause, LONGEST_POLL_SECONDS), reader.progress
            try:
                if outcome := await self._poll_once(owner, request, reader):
                    return outcome
                failures = 0
            except CallError as failure:
                problem, pause = str(failure), max(pause, failure.outcome.retry_after or 0)
                failures += failure.outcome.ending is not Ending.UNAVAILABLE  # that may pass, and the task goes on
            if reader.progress != before:
                changed_at = time.monotonic()
        reason = f"{self.endpoint.title} took the task, and then could not say how it went."
        return Outcome(Ending.UNKNOWN, as_sentences(reason, problem))

    async def _poll_once(self, owner: Owner, request: Request, reader: TaskReader) -> Outcome | None:
        answer, reply = await self.endpoint.look_up(owner, request, self.endpoint.refusal)
        if reply.get("error"):
            raise CallError(Ending.UNKNOWN, answer.quote(error_in(reply)))
        if not reply.get("result") or (outcome := reader.read_reply(answer, reply)) == UNREADABLE:
            raise CallError.of(UNREADABLE)
        return outcome

    async def _leave(self, call: AgentCall, transcript: Transcript, outcome: Outcome) -> Outcome:
        if outcome.ending is Ending.UNKNOWN:  # it must not still be at work when the next call begins
            await self.cancel(replace(call, remote_task_id=transcript.remote_task_id or call.remote_task_id))
        return outcome


async def _destination(call: AgentCall) -> Bookmark:
    """An answer goes to the task that asked. A follow-up is a new task in the same context."""
    if call.answer:
        return _parse_bookmark(call.remote_task_id)
    contexts = [_parse_bookmark(exchange.remote_task_id).context_id for exchange in await call.earlier()]
    return Bookmark(context_id=next(filter(None, reversed(contexts)), None))


def _parse_bookmark(bookmark: str | None) -> Bookmark:
    return Bookmark.model_validate_json(bookmark or "{}")
