"""Builds the agents that the settings describe."""

from collections.abc import Mapping
from dataclasses import replace

import httpx

from app.agents.a2a.client import MAX_REPLY_BYTES, A2aAgent
from app.agents.dynamic.client import DynamicAgents
from app.agents.endpoint import AgentEndpoint, Key
from app.agents.http import FITS_A_HEADER
from app.agents.interface import Agent
from app.agents.named.directory import Directory, NamedAgent
from app.agents.named.file import AgentEntry, read_agents_file
from app.agents.tokens import OwnerTokens
from app.kit.errors import CannotStart
from app.kit.settings import Settings


def build_agents(settings: Settings, http: httpx.AsyncClient, environment: Mapping[str, str]) -> Directory:
    entries = read_agents_file(settings.agents_file) if settings.agents_file else {}
    named = {
        name: NamedAgent(entry, _client(name, entry, settings, http, environment)) for name, entry in entries.items()
    }
    tokens = owner_tokens(settings, http, settings.dynamic_agents_oauth2_audience, settings.dynamic_agents_oauth2_scope)
    return Directory(named, DynamicAgents(http, settings, tokens), ["demo"] if settings.demo_agent else None)


def _client(
    name: str, entry: AgentEntry, settings: Settings, http: httpx.AsyncClient, environment: Mapping[str, str]
) -> Agent:
    where = f"AGENTS_FILE ({settings.agents_file}): agents.{name}"
    key, tokens = None, None
    if entry.key_env:
        key = Key(environment.get(entry.key_env, "").strip(), entry.key_header)
        if not FITS_A_HEADER.fullmatch(key.value):  # the name is not repeated, in case it is the key itself
            raise CannotStart(f"{where}.key_env: must name an environment variable that holds a key")
    if owner_token := entry.owner_token:
        tokens = owner_tokens(settings, http, owner_token.audience, owner_token.scope)
        if tokens is None:
            raise CannotStart(f"{where}.owner_token: needs DYNAMIC_AGENTS_OAUTH2_TOKEN_URL and its client")
    endpoint = AgentEndpoint(
        http=http,
        title=f"Agent '{name}'",
        url=entry.url,
        tokens=tokens,
        key=key,
        through_proxy=True,
        timeout_seconds=entry.silence_seconds,
        probe_timeout_seconds=settings.dynamic_agents_preflight_timeout_seconds,
    )
    if entry.protocol == "a2a":
        return A2aAgent(replace(endpoint, max_event_bytes=MAX_REPLY_BYTES))
    # The model library takes over a second and 50 MB to import.
    from app.agents.models.client import ChatModel
    from app.agents.models.openai import OpenAiHost

    return ChatModel(OpenAiHost(endpoint, entry.model, entry.parameters), entry.system_prompt, entry.context_tokens)


def owner_tokens(settings: Settings, http: httpx.AsyncClient, audience: str, scope: str | None) -> OwnerTokens | None:
    return OwnerTokens(http, settings, audience, scope) if settings.dynamic_agents_oauth2_token_url else None
