"""The route that diagnoses a workspace."""

from typing import Annotated

from fastapi import Path

from app.http.routing import CurrentServices, json_router
from app.kit.identity.authenticators import CurrentCaller
from app.ops.diagnostics.workspace import Diagnosis

router = json_router("service")


@router.get("/workspaces/{owner}/automation/diagnostics")
async def diagnose(
    owner: Annotated[str, Path(max_length=320, description="The owner's email.")],
    caller: CurrentCaller,
    services: CurrentServices,
) -> Diagnosis:
    """For the owner or an admin. It holds ids, states, counts and fixed reasons only."""
    caller.require_access(owner)
    return await services.diagnostics.of(owner.lower(), caller)
