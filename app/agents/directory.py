"""The agents that the settings describe: which one a name means, and who may use it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import cast

import httpx

from app.agents.a2a.client import MAX_REPLY_BYTES, A2aAgent
from app.agents.agents_file import AgentEntry, read_agents_file
from app.agents.dynamic.client import DynamicAgents
from app.agents.endpoint import AgentEndpoint, Key
from app.agents.entries import Credentials, ToolServerEntry
from app.agents.http import FITS_A_HEADER
from app.agents.interface import Agent, AgentCall, Ending, Outcome, Owner, Probe
from app.agents.models.conversation import Model
from app.agents.tokens import OwnerTokens
from app.agents.tools.servers import ToolServers, title_of
from app.agents.tools.toolset import Toolset
from app.agents.transcript import Transcript
from app.kit.errors import CannotStart
from app.kit.identity.memberships import Memberships
from app.kit.settings import Settings
from app.kit.storage.mongo import through_outages


@dataclass(frozen=True)
class NamedAgent:
    entry: AgentEntry
    client: A2aAgent | Model


@dataclass(frozen=True)
class Directory(Agent):
    """Passes each call on. A name that the operator has not listed goes to `others`."""

    named: Mapping[str, NamedAgent]
    others: Agent
    tool_servers: ToolServers
    other_names: Collection[str] | None = None  # all that `others` answers to, where that is known
    memberships: Memberships | None = None  # without them, nobody is in a group
    acts_as: Mapping[str, Collection[str]] = field(default_factory=dict)  # each tool server's accounts

    def open_to(self, email: str, groups: Collection[str] = ()) -> dict[str, AgentEntry]:
        return {name: agent.entry for name, agent in self.named.items() if agent.entry.allows(email, groups)}

    def tools_of(self, agent_id: str) -> Toolset:
        """Empty for an agent that brings its own."""
        return Toolset(self.tool_servers, self.named[agent_id].entry.tools if agent_id in self.named else {})

    async def aclose(self) -> None:
        await self.tool_servers.aclose()

    def model_of(self, agent_id: str) -> Model | None:
        """None for an agent that has a loop of its own."""
        agent = self.named.get(agent_id)
        return agent.client if agent and not isinstance(agent.client, A2aAgent) else None

    async def refusal(self, call: AgentCall) -> Outcome | None:
        if reason := await self._why_denied(call.agent_id, call.owner):
            return Outcome(Ending.REVOKED, f"{reason} Ask the operator for access, then enable the task again.")
        if reason := self._why_unknown(call.agent_id, call.owner):
            return Outcome(Ending.FAILED, reason)
        return None

    async def run(self, call: AgentCall, transcript: Transcript) -> Outcome:
        if refusal := await self.refusal(call):
            return refusal
        if call.briefing and call.agent_id in self.named:  # Dynamic Agents briefs its agents itself
            call = replace(call, message=f"{call.message}\n\n{call.briefing}")
        return await self._client(call.agent_id).run(call, transcript)

    async def rejoin(self, call: AgentCall, transcript: Transcript) -> Outcome | None:
        """An owner who has lost access meanwhile gets nothing more from the agent."""
        if self.model_of(call.agent_id) or await self._why_denied(call.agent_id, call.owner):
            return None
        return await self._client(call.agent_id).rejoin(call, transcript)

    async def cancel(self, call: AgentCall) -> None:
        """Needs no permission: work that has begun should stop, above all if its owner has lost access."""
        if not self.model_of(call.agent_id):  # whose host stops when the connection closes
            await self._client(call.agent_id).cancel(call)

    async def probe(self, agent_id: str, owner: Owner) -> Probe:
        if reason := await self._why_denied(agent_id, owner) or self._why_unknown(agent_id, owner):
            return Probe(False, reason)
        return await (self.model_of(agent_id) or self._client(agent_id)).probe(agent_id, owner)

    def _client(self, name: str) -> Agent:
        """Not for a model, which the loop asks itself."""
        return cast(Agent, self.named[name].client) if name in self.named else self.others

    def _why_unknown(self, name: str, owner: Owner) -> str | None:
        if self.other_names is None or name in self.named or name in self.other_names:
            return None
        choice = ", ".join(sorted({*self.other_names, *self.open_to(owner.email)}))
        return f"There is no agent '{name}'. You can use: {choice}."

    async def _why_denied(self, name: str, owner: Owner) -> str | None:
        if name not in self.named or (entry := self.named[name].entry).allows(owner.email):
            return None
        reason = f"AGENTS_FILE does not allow this task's owner to use agent '{name}'."
        if not (entry.allows_groups and self.memberships):
            return reason
        if entry.allows(owner.email, await through_outages(partial(self.memberships.groups_of, owner.email))):
            return None
        return f"{reason} If they are in one of its groups, they must sign in again to show it."


def build_agents(
    settings: Settings, http: httpx.AsyncClient, environment: Mapping[str, str], memberships: Memberships | None = None
) -> Directory:
    file, endpoints = read_agents_file(settings.agents_file), _Endpoints(settings, http, environment)
    named = {
        name: NamedAgent(entry, _client(entry, endpoints.of_agent(name, entry))) for name, entry in file.agents.items()
    }
    servers = ToolServers(file.tool_servers, endpoints.of_tool_server, environment)
    tokens = owner_tokens(settings, http, settings.dynamic_agents_oauth2_audience, settings.dynamic_agents_oauth2_scope)
    other_names = ["demo"] if settings.demo_agent else None
    acts_as = {name: server.acts_as for name, server in file.tool_servers.items()}
    return Directory(named, DynamicAgents(http, settings, tokens), servers, other_names, memberships, acts_as)


@dataclass(frozen=True)
class _Endpoints:
    settings: Settings
    http: httpx.AsyncClient
    environment: Mapping[str, str] = field(repr=False)

    def of_agent(self, name: str, entry: AgentEntry) -> AgentEndpoint:
        return self._of(f"agents.{name}", f"Agent '{name}'", entry.url, entry, entry.silence_seconds)

    def of_tool_server(self, name: str, entry: ToolServerEntry) -> AgentEndpoint:
        return self._of(f"tool_servers.{name}", title_of(name), entry.url or "", entry, entry.timeout_seconds)

    def _of(self, place: str, title: str, url: str, entry: Credentials, timeout_seconds: float) -> AgentEndpoint:
        where = f"AGENTS_FILE ({self.settings.agents_file}): {place}"
        key, tokens = None, None
        if entry.key_env:
            key = Key(self.environment.get(entry.key_env, "").strip(), entry.key_header)
            if not FITS_A_HEADER.fullmatch(key.value):  # the name is not repeated, in case it is the key itself
                problem = "holds characters that no key has" if key.value else "is not set, or is empty"
                raise CannotStart(f"{where}.key_env: the environment variable that it names {problem}")
        if owner_token := entry.owner_token:
            tokens = owner_tokens(self.settings, self.http, owner_token.audience, owner_token.scope)
            if tokens is None:
                raise CannotStart(f"{where}.owner_token: needs DYNAMIC_AGENTS_OAUTH2_TOKEN_URL and its client")
        return AgentEndpoint(
            http=self.http,
            title=title,
            url=url,
            tokens=tokens,
            key=key,
            through_proxy=True,
            timeout_seconds=timeout_seconds,
            probe_timeout_seconds=self.settings.dynamic_agents_preflight_timeout_seconds,
        )


def _client(entry: AgentEntry, endpoint: AgentEndpoint) -> A2aAgent | Model:
    if entry.protocol == "a2a":
        return A2aAgent(replace(endpoint, max_event_bytes=MAX_REPLY_BYTES))
    # The model library takes over a second and 50 MB to import.
    from app.agents.models.hosts import build_model

    return build_model(entry, endpoint)


def owner_tokens(settings: Settings, http: httpx.AsyncClient, audience: str, scope: str | None) -> OwnerTokens | None:
    return OwnerTokens(http, settings, audience, scope) if settings.dynamic_agents_oauth2_token_url else None
