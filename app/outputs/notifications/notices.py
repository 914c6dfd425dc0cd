"""What there is to tell of a run or a task. Pure: the same state always gives the same notice."""

import json
from datetime import UTC, datetime
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel

from app.definitions.tasks.models import NotifyEvent, Task
from app.kit.links import Links
from app.kit.terminal import printable
from app.runs.models import Reason, Run, State

Occasion = Literal[NotifyEvent, "rejection"]


class Kind(NamedTuple):
    event: NotifyEvent  # that asks for it
    type: str  # for a webhook
    title: str


KINDS: dict[Occasion, Kind] = {
    "failure": Kind("failure", "run.failed", "A run failed"),
    "review": Kind("review", "run.needs_review", "A run needs review"),
    "approval": Kind("approval", "approval.requested", "A run is waiting for approval"),
    "rejection": Kind("approval", "approval.rejected", "An approval was rejected"),
    "pause": Kind("pause", "task.paused", "A task was paused"),
    "success": Kind("success", "run.succeeded", "A run succeeded"),
}
_OCCASIONS: dict[State, Occasion] = {
    State.FAILED: "failure",
    State.NEEDS_REVIEW: "review",
    State.WAITING_APPROVAL: "approval",
    State.SUCCESS: "success",
}


class Link(NamedTuple):
    label: str
    url: str


class Notice(BaseModel):
    event: Occasion
    at: datetime
    task_id: str
    task_name: str
    run_id: str | None = None
    approval_id: str | None = None
    expires_at: datetime | None = None  # of the approval
    reason: str | None = None
    detail: str  # may be an agent's words
    output: str | None = None  # as JSON, since MongoDB cannot hold every key and number
    warning: str | None = None  # why `notify.when` could not be evaluated

    @property
    def headline(self) -> str:
        """An id from CAIPE can be anything, and a mail's header must be one line."""
        return f"{KINDS[self.event].title}: {printable(self.task_id)}"

    @property
    def facts(self) -> str:
        facts = {
            "Task": self.task_name,
            "Run": self.run_id,
            "Approval": self.approval_id,
            "Expires": self.expires_at and f"{self.expires_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC",
            "Warning": self.warning,
        }
        return "\n".join(f"{label}: {printable(value)}" for label, value in facts.items() if value)

    def link(self, links: Links) -> Link | None:
        if self.event == "approval" and self.approval_id:
            label, url = "Approve or reject", links.approval(self.approval_id)
        elif self.run_id:
            label, url = "Open the run", links.run(self.run_id)
        else:
            label, url = "Open the task", links.task(self.task_id)
        return Link(label, url) if url else None

    def link_only(self) -> Self:
        """Without anything that the run read or wrote."""
        return self.model_copy(update={"detail": "", "output": None, "warning": None})


def occasion_of(run: Run) -> Occasion | None:
    return "rejection" if run.reason is Reason.APPROVAL_REJECTED else _OCCASIONS.get(run.state)


def destinations_for(task: Task, occasion: Occasion | None) -> list[str]:
    return task.notify.to if task.notify and occasion and KINDS[occasion].event in task.notify.events else []


def of_run(run: Run, task: Task, occasion: Occasion) -> Notice:
    at = run.finished_at or run.started_at
    notice = Notice(
        event=occasion, at=at, task_id=task.id, task_name=task.name, run_id=run.run_id, reason=run.reason, detail=""
    )
    if occasion == "success":
        notice.detail = run.result or ""
        notice.output = None if run.output is None else json.dumps(run.output)
    elif occasion == "approval":
        asked = run.approvals[-1]
        notice.approval_id, notice.detail = asked.id, asked.message
        notice.at, notice.expires_at = asked.requested_at, asked.expires_at
    elif occasion == "rejection":
        decided = next(each for each in reversed(run.approvals) if each.status == "rejected")  # of any of its items
        notice.approval_id, notice.detail = decided.id, "\n".join(filter(None, [run.error, decided.comment]))
    else:
        notice.detail = run.error or ""
    return notice


def of_pause(task: Task) -> Notice | None:
    if not (pause := task.paused):
        return None
    return Notice(
        event="pause", at=pause.since, task_id=task.id, task_name=task.name, reason=pause.cause, detail=pause.reason
    )
