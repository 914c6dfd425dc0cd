"""A notice as each kind of destination takes it. Pure. Users' and agents' words go only where they stay text."""

import html
from email.message import EmailMessage
from email.utils import format_datetime
from typing import Any

from app.definitions.tasks.models import NotifyEvent
from app.kit.terminal import printable
from app.outputs.notifications.notices import Notice

KINDS: dict[NotifyEvent, tuple[str, str]] = {
    "failure": ("run.failed", "A run failed"),
    "review": ("run.needs_review", "A run needs review"),
    "approval": ("approval.requested", "A run is waiting for approval"),
    "pause": ("task.paused", "A task was paused"),
    "success": ("run.succeeded", "A run succeeded"),
}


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
