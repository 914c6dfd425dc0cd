"""Routes that tell what the service offers, what was done in it, and how it is."""

from typing import Annotated, Literal

from fastapi import Path, Query
from pydantic import BaseModel, Field

from app.agents.directory import Directory
from app.agents.interface import Owner
from app.control.audit import AuditEntry, AuditTrail
from app.http.dependencies import CurrentCaller, Part
from app.http.routing import json_router
from app.kit.settings import Settings
from app.ops.diagnostics.workspace import Diagnosis, Diagnostics
from app.ops.doctor.checks import run_checks
from app.ops.doctor.results import CheckResult

router = json_router("service")


class AgentView(BaseModel):
    id: str = Field(description="What a task or a step gives as its dynamic_agent_id.")
    protocol: Literal["a2a", "openai", "demo"]
    description: str


@router.get("/agents")
async def list_agents(caller: CurrentCaller, directory: Part[Directory], settings: Part[Settings]) -> list[AgentView]:
    """The named agents that the caller may use. Those of Dynamic Agents are not listed."""
    agents = [
        AgentView(id=name, protocol=entry.protocol, description=entry.description)
        for name, entry in directory.open_to(caller.email).items()
    ]
    if settings.demo_agent and "demo" not in directory.named:
        agents.append(AgentView(id="demo", protocol="demo", description="Not a model: it describes what it is sent."))
    return agents


@router.get("/audit")
async def list_audit(
    caller: CurrentCaller,
    audit: Part[AuditTrail],
    limit: Annotated[int, Query(ge=1, le=500)] = 100,
    cursor: Annotated[str | None, Query(description="The id of the last entry on the page before.")] = None,
    owner: Annotated[str | None, Query(description="For an admin: only this owner's.")] = None,
    task_id: str | None = None,
    action: str | None = None,
) -> list[AuditEntry]:
    """What was done to the caller's tasks, runs and playbooks, or to everyone's for an admin. Newest first."""
    return await audit.page(caller.scope or owner, {"task_id": task_id, "action": action}, cursor, limit)


@router.get("/workspaces/{owner}/automation/diagnostics")
async def diagnose(
    owner: Annotated[str, Path(max_length=320, description="The owner's email.")],
    caller: CurrentCaller,
    diagnostics: Part[Diagnostics],
) -> Diagnosis:
    """For the owner or an admin. It holds ids, states, counts and fixed reasons only."""
    caller.require_access(owner)
    return await diagnostics.of(owner.lower(), caller)


@router.get("/doctor")
async def check_dependencies(caller: CurrentCaller, settings: Part[Settings]) -> list[CheckResult]:
    """For an admin: check MongoDB, Temporal, the workers, KMS, Keycloak and the agents. It changes nothing."""
    caller.require_admin()
    return await run_checks(settings, Owner(caller.email, caller.subject))
