"""Routes that tell what the service offers, what was done in it, and how it is."""

from typing import Annotated, Any

from fastapi import Path, Query
from pydantic import BaseModel, Field

from app.agents.directory import Directory
from app.agents.interface import Owner
from app.agents.tools.grants import Grant, Grants
from app.control.audit import AuditEntry, AuditTrail
from app.definitions.playbooks.store import PlaybookStore
from app.definitions.tasks.filters import TaskFilter
from app.definitions.tasks.store import TaskStore
from app.http.dependencies import CurrentCaller, InTeam, Part
from app.http.routing import json_router
from app.kit.errors import BadGateway, NotFound
from app.kit.identity.access import GROUP, SERVICE, Ownership, Permission, Scope, require, scope_of
from app.kit.settings import Settings
from app.ops.diagnostics.workspace import Diagnosis, Diagnostics
from app.ops.doctor.checks import run_checks
from app.ops.doctor.results import CheckResult

router = json_router("service")


class AgentView(BaseModel):
    id: str = Field(description="What a task or a step gives as its dynamic_agent_id.")
    protocol: str = Field(description="As in the agents file, such as `openai` or `a2a`; or `demo`.")
    description: str
    tools: dict[str, Grants] = Field({}, description="The patterns that it is granted, by tool server.")


class ToolView(BaseModel):
    name: str = Field(description="`server.tool`, which a task's `tools` can name.")
    grant: Grant
    description: str = Field(description="In its server's words.")
    input_schema: dict[str, Any]


class ToolsView(BaseModel):
    tools: list[ToolView]
    problems: list[str] = Field(description="Patterns that match nothing, and schemas that are wrong.")
    failure: str | None = Field(description="Names the servers that did not list their tools, and says why.")


@router.get("/agents")
async def list_agents(caller: CurrentCaller, directory: Part[Directory], settings: Part[Settings]) -> list[AgentView]:
    """The named agents that the caller may use. Those of Dynamic Agents are not listed."""
    agents = [
        AgentView(id=name, protocol=entry.protocol, description=entry.description, tools=entry.tools)
        for name, entry in directory.open_to(caller.email, caller.groups).items()
    ]
    if settings.demo_agent and "demo" not in directory.named:
        agents.append(AgentView(id="demo", protocol="demo", description="Not a model: it describes what it is sent."))
    return agents


@router.get("/agents/{agent_id}/tools")
async def list_tools(
    agent_id: str, caller: CurrentCaller, directory: Part[Directory], settings: Part[Settings]
) -> ToolsView:
    """The tools that a named agent really has: its servers are asked, as the caller. 502 if failures leave none."""
    if agent_id not in directory.open_to(caller.email, caller.groups):
        raise NotFound("The agents file has no such agent for you.")
    owner, seconds = Owner(caller.email, caller.subject), settings.dynamic_agents_preflight_timeout_seconds
    survey, failure = await directory.tools_of(agent_id).partial_survey(owner, seconds)
    if failure and not survey.tools:
        raise BadGateway(str(failure))
    tools = [
        ToolView(name=tool.name, grant=tool.grant, description=tool.description, input_schema=tool.schema)
        for tool in survey.tools
    ]
    return ToolsView(tools=tools, problems=survey.problems, failure=str(failure) if failure else None)


@router.get("/audit")
async def list_audit(
    caller: CurrentCaller,
    audit: Part[AuditTrail],
    tasks: Part[TaskStore],
    playbooks: Part[PlaybookStore],
    limit: Annotated[int, Query(ge=1, le=500)] = 100,
    cursor: Annotated[str | None, Query(description="The id of the last entry on the page before.")] = None,
    owner: Annotated[str | None, Query(description="Only this owner's.")] = None,
    task_id: str | None = None,
    action: str | None = None,
    team: InTeam = None,
) -> list[AuditEntry]:
    """What was done to the caller's and their teams' tasks, runs and playbooks, or to all for an admin.

    Newest first.
    """
    scope, held = scope_of(caller, team=team), {}
    if scope and scope.teams:
        teams = Scope(teams=scope.teams)
        held = {"task_id": await tasks.ids(TaskFilter(scope=teams)), "playbook_id": await playbooks.ids(teams)}
    matching = {"task_id": task_id, "action": action, "owners": owner and owner.lower()}
    return await audit.page(scope, held, matching, cursor, limit)


@router.get("/workspaces/{owner}/automation/diagnostics")
async def diagnose(
    owner: Annotated[str, Path(max_length=320, description="The owner's email, or `group:NAME` for a team.")],
    caller: CurrentCaller,
    diagnostics: Part[Diagnostics],
) -> Diagnosis:
    """For the owner, a member or an admin. It holds ids, states, counts and fixed reasons only."""
    team = owner.removeprefix(GROUP) if owner.startswith(GROUP) else None
    require(caller, Permission.VIEW, Ownership(None, team) if team else Ownership(owner), "team")
    return await diagnostics.of(Scope(teams=frozenset([team])) if team else Scope(owner), caller)


@router.get("/doctor")
async def check_dependencies(caller: CurrentCaller, settings: Part[Settings]) -> list[CheckResult]:
    """For an admin: check MongoDB, Temporal, the workers, KMS, Keycloak and the agents. It changes nothing."""
    require(caller, Permission.ADMINISTER, SERVICE)
    return await run_checks(settings, Owner(caller.email, caller.subject))
