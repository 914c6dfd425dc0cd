"""What a notification says."""

from datetime import datetime

from pydantic import BaseModel

from app.definitions.tasks.notify import NotifyEvent


class Notice(BaseModel):
    event: NotifyEvent
    at: datetime
    task_id: str
    task_name: str
    run_id: str | None = None
    approval_id: str | None = None
    reason: str | None = None
    detail: str  # may be an agent's words
