"""The health of one workspace: an owner's, or a team's."""

import asyncio
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from pydantic import BaseModel, Field

from app.definitions.tasks.filters import TaskFilter
from app.definitions.tasks.store import TaskStore
from app.kit.clock import now
from app.kit.identity.access import Scope
from app.kit.identity.caller import Caller
from app.kit.rollout import Rollout
from app.kit.settings import RuntimeMode
from app.ops.diagnostics.monitor import MOST_COUNTED, Concern, Monitor
from app.ops.templates.catalog import Templates, TemplateStatus
from app.runs.models import State
from app.runs.storage.store import RunStore
from app.triggers.deliveries.log import DeliveryLog

WINDOW = timedelta(days=1)
RECENT = f"Of the last day, and of at most {MOST_COUNTED}."


class RuntimeView(BaseModel):
    mode: RuntimeMode
    workspace_enabled: bool
    live_workers: int


class TasksView(BaseModel):
    """Ids."""

    paused_by_safeguard: list[str] = Field(description="For failures, or a spent budget.")
    full: list[str] = Field(description="With as many runs waiting as a task may have, so that more are refused.")
    needs_replay: list[str] = Field(description="With a delivery of the last day that found no room, and has no run.")
    blocked: list[str] = Field(description="Enabled, but with a schedule that is not allowed, so that it never fires.")
    unreadable: list[str]


class DispatchView(BaseModel):
    by_state: dict[str, int] = Field(description="The unfinished runs.")
    held: int = Field(description="Queued runs that a pause or the rollout mode keeps back.")
    oldest_pending_age_seconds: float = Field(description="Since a run became due, if it has not started.")


class RunsView(BaseModel):
    agent_by_state: dict[str, int] = Field(description=f"Runs of a plain prompt. {RECENT}")
    playbook_by_state: dict[str, int] = Field(description=RECENT)
    needs_review: int = Field(description="Neither resumed nor dismissed yet, however old.")
    active: int = Field(description="Unfinished, or counted in `needs_review`.")


class TriggersView(BaseModel):
    deliveries_by_outcome: dict[str, int] = Field(description=RECENT)
    scheduler_lag_seconds: float


class ApprovalsView(BaseModel):
    pending: int
    oldest_pending_age_seconds: float


class TemplateItem(TemplateStatus):
    id: str


class TemplatesView(BaseModel):
    by_readiness: dict[str, int]
    items: list[TemplateItem]


class ReportsView(BaseModel):
    retained_sources: int = Field(description=f"Stored runs, each of which has a report. Counted to {MOST_COUNTED}.")


class Diagnosis(BaseModel):
    status: Literal["ok", "degraded", "disabled"]
    concerns: list[Concern] = Field(description="What makes it `degraded`.")
    checked_at: datetime
    runtime: RuntimeView
    tasks: TasksView
    dispatch: DispatchView
    runs: RunsView
    triggers: TriggersView
    approvals: ApprovalsView
    templates: TemplatesView
    reports: ReportsView


@dataclass(frozen=True)
class Diagnostics:
    monitor: Monitor
    tasks: TaskStore
    runs: RunStore
    deliveries: DeliveryLog
    templates: Templates
    rollout: Rollout

    async def of(self, scope: Scope, caller: Caller) -> Diagnosis:
        workspace = (scope.owner or caller.email).lower()  # the rollout goes by owner, and a team has several
        since, enabled, visible = now() - WINDOW, self.rollout.dispatches(workspace), await self.tasks.visible(scope)
        health, recent, stored, task_ids, statuses = await asyncio.gather(
            self.monitor.snapshot(scope),
            self.runs.outlines.newest(since, MOST_COUNTED, visible),
            self.runs.counts.stored(visible, MOST_COUNTED),
            self.tasks.ids(TaskFilter(scope=scope)),
            self.templates.statuses(caller, workspace),
        )
        deliveries = await self.deliveries.totals(task_ids, since, MOST_COUNTED)
        deliveries.update("accepted" for run in recent if run.trigger in ("webhook", "event"))
        return Diagnosis(
            status="disabled" if not enabled else "degraded" if health.concerns else "ok",
            concerns=health.concerns,
            checked_at=now(),
            runtime=RuntimeView(mode=self.rollout.mode, workspace_enabled=enabled, live_workers=health.live_workers),
            tasks=TasksView(
                paused_by_safeguard=sorted(health.stuck["failures"] + health.stuck["budget"]),
                full=health.stuck["full"],
                needs_replay=health.stuck["needs_replay"],
                blocked=health.stuck["blocked"],
                unreadable=health.stuck["unreadable"],
            ),
            dispatch=DispatchView(
                by_state=health.unfinished, held=health.held, oldest_pending_age_seconds=health.dispatch_age
            ),
            runs=RunsView(
                agent_by_state=Counter(run.state for run in recent if not run.has_playbook),
                playbook_by_state=Counter(run.state for run in recent if run.has_playbook),
                needs_review=health.needing_review,
                active=health.unfinished.total() + health.needing_review,
            ),
            triggers=TriggersView(deliveries_by_outcome=deliveries, scheduler_lag_seconds=health.scheduler_lag),
            approvals=ApprovalsView(
                pending=health.unfinished[State.WAITING_APPROVAL], oldest_pending_age_seconds=health.approval_age
            ),
            templates=TemplatesView(
                by_readiness=Counter[str](status.readiness for status in statuses.values()),
                items=[TemplateItem(id=name, **vars(status)) for name, status in statuses.items()],
            ),
            reports=ReportsView(retained_sources=stored),
        )
