"""The route that reads the audit record."""

from typing import Annotated

from fastapi import Query

from app.control.audit import AuditEntry, AuditTrail
from app.http.dependencies import CurrentCaller
from app.http.parts import Part
from app.http.routing import json_router

router = json_router("audit")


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
