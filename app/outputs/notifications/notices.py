"""What there is to tell of a run or a task, and its form for each kind of destination. Pure.

The same state always gives the same notice. Users' and agents' words go only where they stay text.
"""

import html
from datetime import datetime
from email.message import EmailMessage
from email.utils import format_datetime
from typing import Any

from pydantic import BaseModel

from app.agents.text import CUT_MARK, SEE_THE_RUN, shorten
from app.definitions.tasks.models import NotifyEvent, Task
from app.kit.terminal import printable
from app.runs.models import Run, State

LONGEST_DETAIL_BYTES = 2000  # Slack takes 3,000 characters in a block
EVENTS: dict[State, NotifyEvent] = {
    State.FAILED: "failure",
    State.NEEDS_REVIEW: "review",
    State.WAITING_APPROVAL: "approval",
    State.SUCCESS: "success",
}
KINDS: dict[NotifyEvent, tuple[str, str]] = {
    "failure": ("run.failed", "A run failed"),
    "review": ("run.needs_review", "A run needs review"),
    "approval": ("approval.requested", "A run is waiting for approval"),
    "pause": ("task.paused", "A task was paused"),
    "success": ("run.succeeded", "A run succeeded"),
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
    detail = approval.message if approval else run.error or run.response.response_full or ""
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


def _headline(notice: Notice) -> str:
    """An id from CAIPE can be anything, and a mail's header must be one line."""
    return f"{KINDS[notice.event][1]}: {printable(notice.task_id)}"


def _paragraphs(notice: Notice) -> list[str]:
    facts = {"Task": notice.task_name, "Run": notice.run_id, "Approval": notice.approval_id}
    listed = "\n".join(f"{label}: {value}" for label, value in facts.items() if value)
    return [listed, notice.detail] if notice.detail else [listed]


def for_slack(notice: Notice) -> dict[str, Any]:
    texts = [_headline(notice), *_paragraphs(notice)]
    return {
        "text": html.escape(_headline(notice), quote=False),  # Slack reads markup here
        "blocks": [{"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}} for text in texts],
        "unfurl_links": False,
        "unfurl_media": False,
    }


def for_webhook(notice: Notice) -> dict[str, Any]:
    data = notice.model_dump(exclude={"event", "at"})
    return {"type": KINDS[notice.event][0], "timestamp": notice.at.isoformat(), "data": data}


def for_email(notice: Notice, message_id: str, sender: str, recipient: str) -> EmailMessage:
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = sender, recipient, _headline(notice)
    message["Date"] = format_datetime(notice.at)
    message["Message-ID"] = f"<{message_id}@{message['From'].addresses[0].domain}>"
    message["Auto-Submitted"] = "auto-generated"
    message.set_content("\n\n".join(_paragraphs(notice)), cte="quoted-printable")
    return message
