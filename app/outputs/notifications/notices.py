"""What there is to tell of a run or a task. Pure. The same state always gives the same notice."""

from datetime import datetime

from pydantic import BaseModel

from app.agents.text import CUT_MARK, SEE_THE_RUN, shorten
from app.definitions.tasks.models import NotifyEvent, Task
from app.runs.models import Run, State

LONGEST_DETAIL_BYTES = 2000  # Slack takes 3,000 characters in a block
EVENTS: dict[State, NotifyEvent] = {
    State.FAILED: "failure",
    State.NEEDS_REVIEW: "review",
    State.WAITING_APPROVAL: "approval",
    State.SUCCESS: "success",
}


class Notice(BaseModel):
    event: NotifyEvent
    at: datetime
    task_id: str
    task_name: str
    run_id: str | None = None
    approval_id: str | None = None
    reason: str | None = None
    detail: str  # may be an agent's words


def wants(task: Task, event: NotifyEvent | None) -> bool:
    return task.notify is not None and event in task.notify.events


def of_run(run: Run, task: Task) -> Notice:
    approval = run.approvals[-1] if run.state is State.WAITING_APPROVAL else None
    detail = approval.message if approval else run.error or run.output.response_full or ""
    return Notice(
        event=EVENTS[run.state],
        at=approval.requested_at if approval else run.finished_at or run.started_at,
        task_id=task.id,
        task_name=task.name,
        run_id=run.run_id,
        approval_id=approval.id if approval else None,
        reason=run.reason,
        detail=shorten(detail, LONGEST_DETAIL_BYTES).replace(CUT_MARK, SEE_THE_RUN),
    )


def of_pause(task: Task) -> Notice | None:
    if not ((pause := task.paused) and wants(task, "pause")):
        return None
    return Notice(
        event="pause", at=pause.since, task_id=task.id, task_name=task.name, reason=pause.cause, detail=pause.reason
    )
