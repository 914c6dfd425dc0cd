"""A notice as a webhook's body and as an email. Users' and agents' words go only where they stay text."""

import json
from email.message import EmailMessage
from email.utils import format_datetime
from typing import Any

from app.outputs.notifications.notices import KINDS, Link, Notice


def for_webhook(notice: Notice, link: Link | None) -> dict[str, Any]:
    data = notice.model_dump(mode="json", exclude={"event", "at"})
    data |= {"output": notice.output and json.loads(notice.output), "url": link and link.url}
    return {"type": KINDS[notice.event].type, "timestamp": notice.at.isoformat(), "data": data}


def for_email(notice: Notice, link: Link | None, message_id: str, sender: str, recipient: str) -> EmailMessage:
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = sender, recipient, notice.headline
    message["Date"] = format_datetime(notice.at)
    message["Message-ID"] = f"<{message_id}@{message['From'].addresses[0].domain}>"
    message["Auto-Submitted"] = "auto-generated"
    paragraphs = [notice.facts, f"{link.label}: {link.url}" if link else "", notice.detail]
    message.set_content("\n\n".join(filter(None, paragraphs)), cte="quoted-printable")
    return message
