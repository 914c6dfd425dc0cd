"""The client for CAIPE's Dynamic Agents."""

import base64
import json
from collections.abc import Mapping
from functools import partial
from urllib.parse import quote

import httpx

from app.agents.answers import EVENT_STREAM, AgentResponse
from app.agents.dynamic.questions import resume_data
from app.agents.dynamic.replies import TurnReader, refusal
from app.agents.endpoint import Endpoint, Request
from app.agents.http import origin
from app.agents.interface import AgentCall, CallError, Ending, Outcome, Owner, Probe
from app.agents.tokens import OwnerTokens
from app.agents.transcript import Transcript

_NOT_CONFIGURED = "AGENTS_FILE names no such agent and DYNAMIC_AGENTS_URL is not set, so there is no agent to call."


class DynamicAgents:
    """An `Agent`. Without `tokens`, no bearer is sent."""

    def __init__(
        self,
        http: httpx.AsyncClient,
        *,
        url: str | None,
        tokens: OwnerTokens | None,
        timeout_seconds: float,
        probe_timeout_seconds: float,
    ) -> None:
        self._endpoint = Endpoint(
            http=http,
            title=f"Dynamic Agents at {origin(url or '')}",
            url=(url or "").rstrip("/"),
            tokens=tokens,
            timeout_seconds=timeout_seconds,
            probe_timeout_seconds=probe_timeout_seconds,
            url_setting="DYNAMIC_AGENTS_URL",
            timeout_setting="DYNAMIC_AGENTS_TIMEOUT_SECONDS",
        )

    async def run(self, call: AgentCall, transcript: Transcript) -> Outcome:
        if not self._endpoint.url:
            return Outcome(Ending.FAILED, _NOT_CONFIGURED)
        body: dict[str, object] = {
            "conversation_id": call.conversation_id,
            "agent_id": call.agent_id,
            "trace_id": call.trace_id,
            "protocol": "custom",
        }
        if call.answer:
            path, body = "chat/stream/resume", body | {"resume_data": resume_data(call.answer)}
        else:  # without `autonomous`, Dynamic Agents does not check that the owner may automate
            path, body = "chat/stream/start", body | {"message": call.message, "autonomous": True}

        async def read(answer: AgentResponse) -> Outcome:
            if not answer.streams:
                return self._endpoint.unreadable(answer, "an event stream")
            return await answer.read_events(TurnReader(call, transcript, answer).read)

        request = self._request(call.owner, path, body, accept=EVENT_STREAM)
        return await self._endpoint.turn(call, request, read, partial(refusal, call.agent_id))

    async def rejoin(self, call: AgentCall, transcript: Transcript) -> Outcome | None:
        """A turn ends with its connection."""
        return None

    async def cancel(self, call: AgentCall) -> None:
        if self._endpoint.url:
            body = {"agent_id": call.agent_id, "conversation_id": call.conversation_id}
            await self._endpoint.stop(call, self._request(call.owner, "chat/stream/cancel", body))

    async def probe(self, agent_id: str, owner: Owner) -> Probe:
        if not self._endpoint.url:
            return Probe(False, _NOT_CONFIGURED)
        request = self._request(owner, f"agents/{quote(agent_id, safe='')}/probe")
        try:
            _, reply = await self._endpoint.look_up(owner, request, partial(refusal, agent_id))
        except CallError as failure:
            return failure.probe
        if "id" not in reply:
            return Probe(
                None, f"{self._endpoint.title} sent a reply that describes no agent. Check DYNAMIC_AGENTS_URL."
            )
        if reply.get("enabled") is False:
            return Probe(False, "The agent is disabled in Dynamic Agents.")
        return Probe(True, "Dynamic Agents has the agent.")

    def _request(
        self, owner: Owner, path: str, body: Mapping[str, object] | None = None, accept: str = "application/json"
    ) -> Request:
        user = {"email": owner.email, "name": "Autonomous Agent", "is_admin": False, "is_authorized": True}
        if owner.subject:
            user["sub"] = owner.subject
        headers = {"Accept": accept, "X-User-Context": base64.b64encode(json.dumps(user).encode()).decode()}
        return Request(f"{self._endpoint.url}/api/v1/{path}", body, headers)
