"""One workspace's health, for its owner."""

import asyncio
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from pydantic import BaseModel, Field

from app.execution.heartbeats import Heartbeats
from app.kit.clock import now
from app.kit.identity.caller import Caller
from app.kit.rollout import Rollout
from app.kit.settings import RuntimeMode
from app.kit.storage.mongo import ANY_CASE, Database, Document
from app.ops.diagnostics.progress import MOST_COUNTED, Progress, Standing
from app.ops.templates.readiness import Readiness, Templates
from app.runs.models import State
from app.runs.storage.indexes import NEWEST_FIRST

DISPATCH_OBJECTIVE_SECONDS = 30
LAG_OBJECTIVE_SECONDS = 60
WINDOW = timedelta(days=1)
RECENT = f"Of the last day, and of at most {MOST_COUNTED}."

Concern = Literal[
    "no_live_worker",
    "dispatch_late",
    "scheduler_late",
    "needs_review",
    "task_paused",
    "task_full",
    "needs_replay",
    "task_unreadable",
]


class RuntimeView(BaseModel):
    mode: RuntimeMode
    workspace_enabled: bool
    live_workers: int


class TasksView(BaseModel):
    """Ids."""

    paused_by_safeguard: list[str] = Field(description="For failures, or a spent budget.")
    full: list[str] = Field(description="With as many runs waiting as a task may have, so that more are refused.")
    needs_replay: list[str] = Field(description="With a delivery of the last day that found no room, and has no run.")
    unreadable: list[str]


class DispatchView(BaseModel):
    by_state: dict[str, int] = Field(description="The unfinished runs.")
    held: int = Field(description="Queued runs that a pause or the rollout mode keeps back.")
    oldest_pending_age_seconds: float = Field(description="Since a run's turn came, if it has not started.")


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


class TemplateStanding(BaseModel):
    id: str
    readiness: Readiness
    reasons: list[str]


class TemplatesView(BaseModel):
    by_readiness: dict[str, int]
    items: list[TemplateStanding]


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
class Health:
    standing: Standing
    live_workers: int
    scheduler_lag: float

    @property
    def tasks(self) -> TasksView:
        stuck = self.standing.stuck
        paused = sorted(stuck["failures"] + stuck["budget"])
        return TasksView(
            paused_by_safeguard=paused,
            full=stuck["full"],
            needs_replay=stuck["needs_replay"],
            unreadable=stuck["unreadable"],
        )

    @property
    def concerns(self) -> list[Concern]:
        tasks = self.tasks
        checks: dict[Concern, object] = {
            "no_live_worker": not self.live_workers,
            "dispatch_late": self.standing.dispatch_age > DISPATCH_OBJECTIVE_SECONDS,
            "scheduler_late": self.scheduler_lag > LAG_OBJECTIVE_SECONDS,
            "needs_review": self.standing.needing_review,
            "task_paused": tasks.paused_by_safeguard,
            "task_full": tasks.full,
            "needs_replay": tasks.needs_replay,
            "task_unreadable": tasks.unreadable,
        }
        return [concern for concern, found in checks.items() if found]


@dataclass(frozen=True)
class Diagnostics:
    database: Database
    progress: Progress
    heartbeats: Heartbeats
    rollout: Rollout
    templates: Templates

    async def health(self, workspace: str | None) -> Health:
        """The part that asks no agent and reads no history. With None, of the whole service."""
        standing, workers, overdue = await asyncio.gather(
            self.progress.standing(workspace), self.heartbeats.live_workers(), self.heartbeats.schedules_overdue()
        )
        return Health(standing, workers, max(overdue, standing.fire_delay))

    async def of(self, workspace: str, caller: Caller) -> Diagnosis:
        health, recent, statuses = await asyncio.gather(
            self.health(workspace), self._recent_runs(workspace), self.templates.statuses(caller, workspace)
        )
        standing, concerns, enabled = health.standing, health.concerns, self.rollout.dispatches(workspace)
        deliveries = await self._deliveries_without_runs(workspace)
        deliveries.update("accepted" for run in recent if run.get("trigger") in ("webhook", "event"))
        return Diagnosis(
            status="disabled" if not enabled else "degraded" if concerns else "ok",
            concerns=concerns,
            checked_at=now(),
            runtime=RuntimeView(mode=self.rollout.mode, workspace_enabled=enabled, live_workers=health.live_workers),
            tasks=health.tasks,
            dispatch=DispatchView(
                by_state=standing.in_line, held=standing.held, oldest_pending_age_seconds=standing.dispatch_age
            ),
            runs=RunsView(
                agent_by_state=Counter(_state(run) for run in recent if not run.get("playbook")),
                playbook_by_state=Counter(_state(run) for run in recent if run.get("playbook")),
                needs_review=standing.needing_review,
                active=standing.in_line.total() + standing.needing_review,
            ),
            triggers=TriggersView(deliveries_by_outcome=deliveries, scheduler_lag_seconds=health.scheduler_lag),
            approvals=ApprovalsView(
                pending=standing.in_line[State.WAITING_APPROVAL], oldest_pending_age_seconds=standing.approval_age
            ),
            templates=TemplatesView(
                by_readiness=Counter[str](verdict.readiness for verdict in statuses.values()),
                items=[TemplateStanding(id=name, **vars(verdict)) for name, verdict in statuses.items()],
            ),
            reports=ReportsView(retained_sources=await self._stored_runs(workspace)),
        )

    async def _recent_runs(self, workspace: str) -> list[Document]:
        query = {"owner_id": workspace, "started_at": {"$gte": now() - WINDOW}}
        found = self.database.runs.find(query, ["state", "status", "trigger", "playbook"], collation=ANY_CASE)
        return await found.sort(NEWEST_FIRST).limit(MOST_COUNTED).to_list(None)

    async def _stored_runs(self, workspace: str) -> int:
        return await self.database.runs.count_documents({"owner_id": workspace}, limit=MOST_COUNTED, collation=ANY_CASE)

    async def _deliveries_without_runs(self, workspace: str) -> Counter[str]:
        tasks = self.database.tasks.find({"owner_id": workspace}, ["_id"], collation=ANY_CASE, limit=MOST_COUNTED)
        query = {"task_id": {"$in": [task["_id"] async for task in tasks]}, "received_at": {"$gte": now() - WINDOW}}
        counts: Counter[str] = Counter()
        async for entry in self.database.deliveries.find(query, ["outcome", "count"], limit=MOST_COUNTED):
            counts[entry["outcome"]] += entry["count"]
        return counts


def _state(run: Document) -> str:
    return str(run.get("state") or run.get("status"))  # CAIPE's own service wrote no `state`
