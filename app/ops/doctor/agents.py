"""The checks of what AGENTS_FILE names: each agent, and the tools that it really has."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing

import httpx

from app.agents.directory import NamedAgent, build_agents
from app.agents.entries import ToolServerEntry
from app.agents.interface import CallError, Owner
from app.agents.tools.toolset import Toolset
from app.kit.settings import Settings, read_environment
from app.ops.doctor.results import CheckResult, error, ok, unused, warning

LISTING_SECONDS = 12  # less than a check is given, so that one silent server hides no other result
_NEEDS_A_USER = ("It was not tried, as it needs a user's token.", "Pass --subject.")


async def named_agents(settings: Settings, http: httpx.AsyncClient, owner: Owner) -> AsyncIterator[CheckResult]:
    environment = read_environment()
    async with aclosing(build_agents(settings, http, environment)) as directory:
        checks = []
        for name, agent in directory.named.items():
            checks.append(_agent(name, agent, owner))
            for server, grants in agent.entry.tools.items():
                checks.append(_tools(name, server, Toolset(directory.tool_servers, {server: grants}), owner))
        for result in await asyncio.gather(*checks):
            yield result
    granted = {server for agent in directory.named.values() for server in agent.entry.tools}
    for server in sorted(directory.tool_servers.entries.keys() - granted):
        yield unused(f"Tool server {server}", "No agent is granted its tools.")
    for server, entry in directory.tool_servers.entries.items():
        if unset := _unset_variables(server, entry, environment):
            yield unset


def _unset_variables(server: str, entry: ToolServerEntry, environment: Mapping[str, str]) -> CheckResult | None:
    """They are given by their places, since a key that was pasted into `env` can look like a name."""
    unset = [f"tool_servers.{server}.env.{index}" for index, name in enumerate(entry.env) if name not in environment]
    if not unset:
        return None
    detail = f"These name a variable that is not set, so the program does not get it: {', '.join(unset)}."
    return warning(f"Tool server {server}", detail, "Set it for the API and the workers, or take it out of env.")


async def _agent(name: str, agent: NamedAgent, owner: Owner) -> CheckResult:
    subject = f"Agent {name}"
    if agent.entry.owner_token and not owner.subject:
        return warning(subject, *_NEEDS_A_USER)
    found = await agent.client.probe(name, owner)
    fix = f"Check its host, and agents.{name} in AGENTS_FILE."
    return ok(subject, found.detail) if found.usable else error(subject, found.detail, fix)


async def _tools(agent: str, server: str, tools: Toolset, owner: Owner) -> CheckResult:
    subject = f"Agent {agent}, {server}"
    if tools.servers.entries[server].owner_token and not owner.subject:
        return warning(subject, *_NEEDS_A_USER)
    try:
        survey = await tools.survey(owner, LISTING_SECONDS)
    except CallError as failure:
        return error(subject, str(failure), f"Check the server, and tool_servers.{server} in AGENTS_FILE.")
    if survey.problems:
        fix = f"Correct agents.{agent}.tools.{server} in AGENTS_FILE."
        return warning(subject, " ".join([survey.summary, *survey.problems]), fix)
    return ok(subject, survey.summary)
