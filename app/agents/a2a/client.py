"""The client for an A2A agent."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from app.agents.a2a.card import Interface, card_url, choose_interface
from app.agents.a2a.reader import UNREADABLE, TaskReader
from app.agents.a2a.wire import RemoteTask
from app.agents.endpoint import AgentEndpoint, Request
from app.agents.interface import Agent, AgentCall, CallError, Ending, Outcome, Owner, Probe
from app.agents.refusals import error_in
from app.agents.response import AgentResponse
from app.agents.text import as_sentences
from app.agents.transcript import Transcript

FIRST_POLL_SECONDS = 0.1
LONGEST_POLL_SECONDS = 2.0
MOST_FAILED_POLLS = 5
MAX_REPLY_BYTES = 16 * 2**20  # a task comes with its files in it, and no part of it can be read without the rest


@dataclass(frozen=True)
class A2aAgent(Agent):
    """Its task outlives a connection, so after a broken stream it is asked how the task went."""

    endpoint: AgentEndpoint

    async def run(self, call: AgentCall, transcript: Transcript) -> Outcome:
        to = await _destination(call)
        reader = TaskReader(transcript, to, call.answer)
        try:
            interface = await self._interface(call.owner)
            if to.task_id and interface.streams:
                await self._recall(call.owner, interface.get(to.task_id), reader)
        except CallError as error:
            return error.outcome

        async def read(response: AgentResponse) -> Outcome:
            if response.streams:
                return await response.read_events(partial(reader.read_event, response))
            await response.read()
            return reader.read_body(response) or self.endpoint.unreadable(response, "a task or a message")

        outcome = await self.endpoint.run(call, interface.send(call, to), read)
        if outcome.ending is Ending.UNKNOWN and reader.task_id and outcome != self.endpoint.silent():
            outcome = await self._poll(call.owner, reader.task_id, reader, interface)
        return await self._cancel_if_unknown(call, transcript, outcome)

    async def rejoin(self, call: AgentCall, transcript: Transcript) -> Outcome | None:
        remote = RemoteTask.parse(call.remote_task_id)
        if not remote.task_id:
            return None
        transcript.set_remote_task_id(remote.model_dump_json())
        outcome = await self._poll(call.owner, remote.task_id, TaskReader(transcript, remote, call.answer))
        return await self._cancel_if_unknown(call, transcript, outcome)

    async def cancel(self, call: AgentCall) -> None:
        if task_id := RemoteTask.parse(call.remote_task_id).task_id:
            with suppress(CallError):
                await self.endpoint.cancel(call, (await self._interface(call.owner)).cancel(task_id))

    async def probe(self, agent_id: str, owner: Owner) -> Probe:
        try:
            await self._interface(owner)
        except CallError as error:
            return error.probe
        return Probe(True, f"{self.endpoint.title} has a usable agent card.")

    async def _interface(self, owner: Owner) -> Interface:
        response = await self.endpoint.look_up(owner, Request(card_url(self.endpoint)))
        return choose_interface(response.body, self.endpoint)

    async def _recall(self, owner: Owner, request: Request, reader: TaskReader) -> None:
        response = await self.endpoint.look_up(owner, request)
        if not reader.recall(response.body):
            reason = f"{self.endpoint.title} cannot show the task that asked."
            raise CallError(Ending.FAILED, as_sentences(reason, response.quote(error_in(response.body))))

    async def _poll(
        self, owner: Owner, task_id: str, reader: TaskReader, interface: Interface | None = None
    ) -> Outcome:
        """The task goes on while the agent is unavailable, so an outage is waited out like any other silence."""
        pause, failures, changed_at = FIRST_POLL_SECONDS, 0, time.monotonic()
        problem = ""
        while failures < MOST_FAILED_POLLS:
            if (seconds_left := changed_at + self.endpoint.timeout_seconds - time.monotonic()) <= 0:
                return self.endpoint.silent()
            await asyncio.sleep(min(pause, seconds_left))
            pause, before = min(2 * pause, LONGEST_POLL_SECONDS), reader.progress
            try:
                interface = interface or await self._interface(owner)
                if outcome := await self._poll_once(owner, interface.get(task_id), reader):
                    return outcome
                failures = 0
            except CallError as error:
                problem, pause = str(error), max(pause, error.outcome.retry_after or 0)
                failures += error.outcome.ending is not Ending.UNAVAILABLE
            if reader.progress != before:
                changed_at = time.monotonic()
        reason = f"{self.endpoint.title} took the task, and then could not say how it went."
        return Outcome(Ending.UNKNOWN, as_sentences(reason, problem))

    async def _poll_once(self, owner: Owner, request: Request, reader: TaskReader) -> Outcome | None:
        response = await self.endpoint.look_up(owner, request)
        if response.body.get("error"):
            raise CallError(Ending.UNKNOWN, response.quote(error_in(response.body)))
        if not response.body.get("result") or (outcome := reader.read_body(response)) == UNREADABLE:
            raise CallError.of(UNREADABLE)
        return outcome

    async def _cancel_if_unknown(self, call: AgentCall, transcript: Transcript, outcome: Outcome) -> Outcome:
        if outcome.ending is Ending.UNKNOWN:  # it must not still be at work when the next call begins
            await self.cancel(replace(call, remote_task_id=transcript.remote_task_id or call.remote_task_id))
        return outcome


async def _destination(call: AgentCall) -> RemoteTask:
    """An answer goes to the task that asked. A follow-up is a new task in the same context."""
    if call.answer:
        return RemoteTask.parse(call.remote_task_id)
    contexts = [RemoteTask.parse(exchange.remote_task_id).context_id for exchange in await call.earlier()]
    return RemoteTask(context_id=next(filter(None, reversed(contexts)), None))
