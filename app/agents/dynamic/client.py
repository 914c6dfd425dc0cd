"""The client for CAIPE's Dynamic Agents."""

import base64
import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from urllib.parse import quote

import httpx
from cachetools import TTLCache

from app.agents.dynamic.questions import resume_data
from app.agents.dynamic.reader import EventReader, classify_refusal
from app.agents.endpoint import AgentEndpoint, Request
from app.agents.http import origin
from app.agents.interface import Agent, AgentCall, CallError, Ending, Outcome, Owner, Probe
from app.agents.response import EVENT_STREAM, AgentResponse
from app.agents.tokens import OwnerTokens
from app.agents.transcript import Transcript
from app.kit.settings import Settings

ENABLED_CACHE_SECONDS = 10
MAX_CACHED_AGENTS = 10_000

_NOT_CONFIGURED = "AGENTS_FILE names no such agent and DYNAMIC_AGENTS_URL is not set, so there is no agent to call."
_DISABLED = Probe(False, "The agent is disabled in Dynamic Agents.")


class DynamicAgents(Agent):
    """A call ends with its connection. Without `tokens`, no bearer is sent."""

    def __init__(self, http: httpx.AsyncClient, settings: Settings, tokens: OwnerTokens | None) -> None:
        url = (settings.dynamic_agents_url or "").rstrip("/")
        self._endpoint = AgentEndpoint(
            http=http,
            title=f"Dynamic Agents at {origin(url)}",
            url=url,
            tokens=tokens,
            timeout_seconds=settings.dynamic_agents_timeout_seconds,
            probe_timeout_seconds=settings.dynamic_agents_preflight_timeout_seconds,
            url_setting="DYNAMIC_AGENTS_URL",
            timeout_setting="DYNAMIC_AGENTS_TIMEOUT_SECONDS",
        )
        self._enabled: TTLCache[str, bool] = TTLCache(MAX_CACHED_AGENTS, ENABLED_CACHE_SECONDS)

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

        async def before_send() -> None:
            await self._require_enabled(call)
            await call.before_send()

        async def read(response: AgentResponse) -> Outcome:
            if not response.streams:
                return self._endpoint.unreadable(response, "an event stream")
            return await response.read_events(EventReader(call, transcript, response).read)

        request = self._request(call.owner, path, body, accept=EVENT_STREAM)
        classify = partial(classify_refusal, call.agent_id)
        return await self._endpoint.run(replace(call, before_send=before_send), request, read, classify)

    async def cancel(self, call: AgentCall) -> None:
        if self._endpoint.url:
            body = {"agent_id": call.agent_id, "conversation_id": call.conversation_id}
            await self._endpoint.cancel(call, self._request(call.owner, "chat/stream/cancel", body))

    async def probe(self, agent_id: str, owner: Owner) -> Probe:
        if not self._endpoint.url:
            return Probe(False, _NOT_CONFIGURED)
        request = self._request(owner, f"agents/{quote(agent_id, safe='')}/probe")
        try:
            agent = (await self._endpoint.look_up(owner, request, partial(classify_refusal, agent_id))).body
        except CallError as error:
            return error.probe
        if "id" not in agent:
            return Probe(None, f"{self._endpoint.title} described no agent. Check DYNAMIC_AGENTS_URL.")
        return _DISABLED if agent.get("enabled") is False else Probe(True, "Dynamic Agents has the agent.")

    async def _require_enabled(self, call: AgentCall) -> None:
        """Dynamic Agents would run a disabled agent. Any other trouble is left for the call itself to report."""
        if call.agent_id not in self._enabled:
            probe = await self.probe(call.agent_id, call.owner)
            if probe == _DISABLED:
                raise CallError(Ending.FAILED, probe.detail)
            if probe.usable:
                self._enabled[call.agent_id] = True

    def _request(
        self, owner: Owner, path: str, body: Mapping[str, object] | None = None, accept: str = "application/json"
    ) -> Request:
        user = {"email": owner.email, "name": "Autonomous Agent", "is_admin": False, "is_authorized": True}
        if owner.subject:
            user["sub"] = owner.subject
        headers = {"Accept": accept, "X-User-Context": base64.b64encode(json.dumps(user).encode()).decode()}
        return Request(f"{self._endpoint.url}/api/v1/{path}", body, headers)
