"""Who made a revision of a task, how, and when."""

from datetime import datetime
from typing import NamedTuple

from pydantic import BaseModel, Field


class Author(NamedTuple):
    actor: str | None
    via: str | None
    action: str | None


UNKNOWN = Author(None, None, None)
SERVICE = Author(None, "service", "update_task")  # as when it disables a task whose owner has lost the agent


class RevisionHeader(BaseModel):
    number: int = Field(description="From 1, in order.")
    at: datetime | None = Field(description="Null, as the next three are, if CAIPE or an earlier release wrote it.")
    actor: str | None = Field(description="The caller's email. Null when the channel does not say who.")
    via: str | None = Field(description="As in the audit record, or `service` for the service's own change.")
    action: str | None = Field(description="The name of the API's operation, such as update_task.")
    fields: list[str] = Field([], description="The names of the fields that changed.")


class StoredHeader(RevisionHeader):
    """With what the task was then. A release that keeps no revisions changes the task, and leaves this as it is."""

    etag: str
    edits: int  # the task's count of writes
