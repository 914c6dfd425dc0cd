"""The route that reads the audit record."""

from typing import Annotated

from fastapi import Query

from app.control.audit import Entry
from app.http.routing import CurrentServices, json_router
from app.kit.identity.authenticators import CurrentCaller

router = json_router("audit")


@router.get("/audit")
async def list_audit(
    caller: CurrentCaller,
    services: CurrentServices,
    limit: Annotated[int, Query(ge=1, le=500)] = 100,
    cursor: Annotated[str | None, Query(description="The id of the last entry on the page before.")] = None,
    owner: Annotated[str | None, Query(description="For an admin: only this owner's.")] = None,
    task_id: str | None = None,
    action: str | None = None,
) -> list[Entry]:
    """What was done to the caller's tasks, runs and playbooks, or to everyone's for an admin. Newest first."""
    return await services.audit.page(caller.scope or owner, {"task_id": task_id, "action": action}, cursor, limit)
