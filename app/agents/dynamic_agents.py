"""The client for CAIPE's Dynamic Agents."""

import asyncio
import base64
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field
from urllib.parse import quote

import httpx
import structlog

from app.agents.dynamic_agents_questions import resume_data
from app.agents.dynamic_agents_replies import TurnReader, outcome_of_refusal
from app.agents.http import NEVER_SENT, kind_of, origin, read_refusal, read_reply
from app.agents.interface import AgentCall, Ending, Outcome, Owner, Probe
from app.agents.sse import EndlessEvent, EventParser
from app.agents.tokens import NoToken, OwnerTokens
from app.agents.transcript import Transcript

MAX_CONNECT_SECONDS = 10.0
DRAIN_SECONDS = 0.5

_EVENT_STREAM = "text/event-stream"
_NOT_CONFIGURED = "DYNAMIC_AGENTS_URL is not set, so there is no agent to call."

log = structlog.get_logger()


@dataclass(frozen=True)
class _Answer:
    """A response whose body is still to be read, and the token that it was asked with."""

    response: httpx.Response
    token: str | None = field(repr=False)


class DynamicAgents:
    """An `Agent`. `timeout_seconds` limits silence, not the length of a turn. Without `tokens`, no bearer is sent."""

    def __init__(
        self,
        http: httpx.AsyncClient,
        *,
        url: str | None,
        tokens: OwnerTokens | None,
        timeout_seconds: float,
        probe_timeout_seconds: float,
    ) -> None:
        self._http = http
        self._url = (url or "").rstrip("/")
        self._name = f"Dynamic Agents at {origin(self._url)}"
        self._tokens = tokens
        self._timeout = httpx.Timeout(timeout_seconds, connect=min(timeout_seconds, MAX_CONNECT_SECONDS))
        self._probe_seconds = probe_timeout_seconds

    async def run(self, call: AgentCall, transcript: Transcript) -> Outcome:
        if call.fresh_token and self._tokens:
            self._tokens.forget(call.owner)
        turn = {
            "conversation_id": call.conversation_id,
            "agent_id": call.agent_id,
            "trace_id": call.trace_id,
            "protocol": "custom",
        }
        if call.reply:
            return await self._turn(
                "chat/stream/resume", turn | {"resume_data": resume_data(call.reply)}, call, transcript
            )
        # Without `autonomous`, Dynamic Agents does not check that the owner may automate.
        return await self._turn(
            "chat/stream/start", turn | {"message": call.message, "autonomous": True}, call, transcript
        )

    async def cancel(self, call: AgentCall) -> None:
        if not self._url:
            return
        body = {"agent_id": call.agent_id, "conversation_id": call.conversation_id}
        try:
            async with (
                asyncio.timeout(self._probe_seconds),
                self._ask(call.owner, "chat/stream/cancel", body) as answer,
            ):
                await read_reply(answer.response)
                answer.response.raise_for_status()
        except (NoToken, httpx.HTTPError, TimeoutError) as error:
            log.warning("agent_cancel_failed", conversation_id=call.conversation_id, kind=kind_of(error))

    async def probe(self, agent_id: str, owner: Owner) -> Probe:
        if not self._url:
            return Probe(False, _NOT_CONFIGURED)
        path = f"agents/{quote(agent_id, safe='')}/probe"
        try:
            async with asyncio.timeout(self._probe_seconds), self._ask(owner, path) as answer:
                reply = await read_reply(answer.response)
        except NoToken as refusal:
            return _probe_of(refusal.outcome)
        except (httpx.HTTPError, TimeoutError) as error:
            return Probe(None, f"{self._name} did not answer ({kind_of(error)}).")
        if not answer.response.is_success:
            return _probe_of(outcome_of_refusal(answer.response.status_code, reply, agent_id))
        if "id" not in reply:
            return Probe(None, f"{self._name} sent a reply that describes no agent. Check DYNAMIC_AGENTS_URL.")
        if reply.get("enabled") is False:
            return Probe(False, "The agent is disabled in Dynamic Agents.")
        return Probe(True, "Dynamic Agents has the agent.")

    async def _turn(self, path: str, body: Mapping[str, object], call: AgentCall, transcript: Transcript) -> Outcome:
        if not self._url:
            return Outcome(Ending.FAILED, _NOT_CONFIGURED)
        if call.owner.scope and not self._tokens:
            return Outcome(Ending.FAILED, "The step sets a scope, but there is no token exchange to narrow.")
        try:
            async with self._ask(call.owner, path, body, accept=_EVENT_STREAM) as answer:
                return await self._read_turn(answer, call, transcript)
        except NoToken as refusal:
            return refusal.outcome
        except NEVER_SENT as error:
            return Outcome(Ending.UNAVAILABLE, f"{self._name} cannot be reached ({kind_of(error)}).")
        except httpx.UnsupportedProtocol:
            return Outcome(Ending.FAILED, "DYNAMIC_AGENTS_URL is not an http or https URL.")
        except httpx.HTTPError as error:
            return self._lost(error)

    async def _read_turn(self, answer: _Answer, call: AgentCall, transcript: Transcript) -> Outcome:
        """Raises no transport error: once there is a response, none of them proves that the agent did not start."""
        response = answer.response
        if not response.is_success:
            return outcome_of_refusal(response.status_code, await read_refusal(response), call.agent_id)
        if not response.headers.get("Content-Type", "").lower().startswith(_EVENT_STREAM):
            reason = f"{self._name} answered HTTP {response.status_code} without an event stream."
            return Outcome(Ending.UNKNOWN, f"{reason} Check DYNAMIC_AGENTS_URL, and any proxy on the way.")
        try:
            return await _read_events(response.aiter_bytes(), TurnReader(transcript, answer.token))
        except EndlessEvent:
            return Outcome(Ending.UNKNOWN, "The agent sent an event that did not end.")
        except httpx.HTTPError as error:
            return self._lost(error)

    def _lost(self, error: httpx.HTTPError) -> Outcome:
        if isinstance(error, httpx.TimeoutException):
            reason = f"The agent sent nothing for {self._timeout.read:g} s (DYNAMIC_AGENTS_TIMEOUT_SECONDS)."
            return Outcome(Ending.UNKNOWN, reason)
        return Outcome(Ending.UNKNOWN, f"The connection to {self._name} broke before the agent had finished.")

    @asynccontextmanager
    async def _ask(
        self, owner: Owner, path: str, body: Mapping[str, object] | None = None, accept: str = "application/json"
    ) -> AsyncIterator[_Answer]:
        """POST `body` as the owner, or GET. A 401 comes before any work, so a fresh token is given one try."""
        answer = await self._send(owner, path, body, accept)
        if answer.response.status_code == 401 and answer.token:
            await answer.response.aclose()
            answer = await self._send(owner, path, body, accept)
        async with aclosing(answer.response):
            yield answer

    async def _send(self, owner: Owner, path: str, body: Mapping[str, object] | None, accept: str) -> _Answer:
        token = await self._tokens.token_for(owner) if self._tokens else None
        request = self._http.build_request(
            "POST" if body else "GET",
            f"{self._url}/api/v1/{path}",
            content=json.dumps(body) if body else None,
            headers={"Accept": accept, "Content-Type": "application/json", **_identity_headers(owner, token)},
            timeout=self._timeout,
        )
        # An empty Auth keeps credentials in the URL from replacing the owner's token.
        response = await self._http.send(request, stream=True, auth=httpx.Auth() if token else httpx.USE_CLIENT_DEFAULT)
        if response.status_code == 401 and self._tokens and token:
            self._tokens.drop(owner, token)
        return _Answer(response, token)


async def _read_events(chunks: AsyncIterator[bytes], reader: TurnReader) -> Outcome:
    parser = EventParser()
    async for chunk in chunks:
        for event in parser.feed(chunk):
            if outcome := reader.read(event):
                await _drain(chunks)
                return outcome
    return Outcome(Ending.UNKNOWN, "The stream closed before the agent had finished. The turn may have been cancelled.")


async def _drain(chunks: AsyncIterator[bytes]) -> None:
    """Only a response that was read to its end leaves a connection to reuse. The outcome stands either way."""
    with suppress(httpx.HTTPError, TimeoutError):
        async with asyncio.timeout(DRAIN_SECONDS):
            async for _ in chunks:
                pass


def _identity_headers(owner: Owner, token: str | None) -> dict[str, str]:
    user = {"email": owner.email, "name": "Autonomous Agent", "is_admin": False, "is_authorized": True}
    if owner.subject:
        user["sub"] = owner.subject
    headers = {"X-User-Context": base64.b64encode(json.dumps(user).encode()).decode()}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    return headers


def _probe_of(outcome: Outcome) -> Probe:
    return Probe(False if outcome.ending in (Ending.FAILED, Ending.REVOKED) else None, outcome.reason)
