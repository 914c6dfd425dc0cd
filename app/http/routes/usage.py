"""The route that tells what models have cost."""

from datetime import date, timedelta
from typing import Annotated

from fastapi import Query

from app.http.dependencies import CurrentCaller, Part
from app.http.routing import json_router
from app.kit.clock import now
from app.kit.errors import Invalid
from app.ops.status.usage import UsageReport, UsageReports
from app.runs.ledger import UsageQuery

router = json_router("usage")

DEFAULT_DAYS = 30


@router.get("/usage")
async def get_usage(
    caller: CurrentCaller,
    reports: Part[UsageReports],
    since: Annotated[date | None, Query(description=f"The first day, in UTC. Otherwise {DEFAULT_DAYS} days.")] = None,
    until: Annotated[date | None, Query(description="The last day, which is included. Otherwise today.")] = None,
    task_id: Annotated[str | None, Query(description="Only this task's, even if it has been deleted.")] = None,
    owner: Annotated[str | None, Query(description="Only this owner's.")] = None,
    agent: Annotated[str | None, Query(description="Only this agent's.")] = None,
    team: Annotated[str | None, Query(description="Only of the tasks that are now this team's.")] = None,
) -> UsageReport:
    """Tokens and cost by task, owner, agent and day: of the caller's tasks and teams, or everyone's for an admin."""
    until = until or now().date()
    since = since or until - min(timedelta(days=DEFAULT_DAYS - 1), until - date.min)
    if since > until:
        raise Invalid(f"since: must not be after until ({until}).")
    return await reports.of(UsageQuery(since, until, task_id, owner, agent), caller, team)
