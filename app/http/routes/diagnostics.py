"""Routes that diagnose a workspace, and the installation."""

from typing import Annotated

from fastapi import Path

from app.agents.interface import Owner
from app.http.dependencies import CurrentCaller
from app.http.parts import Part
from app.http.routing import json_router
from app.kit.settings import Settings
from app.ops.diagnostics.workspace import Diagnosis, Diagnostics
from app.ops.doctor.checks import examine
from app.ops.doctor.findings import Finding

router = json_router("service")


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
async def check_dependencies(caller: CurrentCaller, settings: Part[Settings]) -> list[Finding]:
    """For an admin: check MongoDB, Temporal, the workers, KMS, Keycloak and the agents. It changes nothing."""
    caller.require_admin()
    return await examine(settings, Owner(caller.email, caller.subject))
