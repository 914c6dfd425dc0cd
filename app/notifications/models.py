"""What a task asks to be told, and what is then said."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from app.stored import Stored

Event = Literal["failure", "review", "approval", "pause", "success"]


class Notify(Stored):
    to: list[Annotated[str, Field(max_length=320)]] = Field(
        min_length=1, max_length=10, description="Names of the operator's destinations, or email addresses."
    )
    events: list[Event] = Field(["failure", "review", "approval", "pause"], min_length=1, max_length=5)


class Notice(BaseModel):
    event: Event
    at: datetime
    task_id: str
    task_name: str
    run_id: str | None = None
    approval_id: str | None = None
    reason: str | None = None
    detail: str  # may be an agent's words
