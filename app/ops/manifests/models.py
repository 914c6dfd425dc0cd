"""A manifest, and what applying one does."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StringConstraints

from app.definitions.playbooks import models as playbooks
from app.definitions.tasks.models import TaskInput
from app.kit.validation import in_words

MOST_ENTRIES = 500

Key = Annotated[
    str,
    StringConstraints(pattern=r"^[^\x00-\x1f]{1,200}$"),
    in_words("must be one line of 1 to 200 characters"),
    Field(description="Names it for good, so that `name` can change. Lower-case letters, digits, - and _."),
]
Path = tuple[str | int, ...]


class TaskEntry(TaskInput):
    key: Key
    agent: str | None = Field(None, max_length=200, description="Short for `dynamic_agent_id`.")


class PlaybookEntry(playbooks.PlaybookDefinition):
    key: Key


class Manifest(BaseModel, title="Autonomous Agents tasks and playbooks"):
    playbooks: list[PlaybookEntry] = Field([], max_length=MOST_ENTRIES)
    tasks: list[TaskEntry] = Field([], max_length=MOST_ENTRIES)


class Mistake(BaseModel):
    path: Path = Field(description="Where in the manifest.", examples=[["tasks", 0, "trigger", "schedule"]])
    message: str


class Change(BaseModel):
    kind: Literal["task", "playbook"]
    key: str
    id: str
    action: Literal["create", "update", "unchanged"]
    before: dict[str, Any] | None = Field(description="As `GET /export` would give it.")
    after: dict[str, Any]
    notes: list[str] = []
    schedule_description: str | None = Field(None, description="When a task fires, in words.")
    version: int | None = Field(None, description="Of a playbook.")
    webhook_setup: dict[str, str] | None = Field(None, description="As in the reply that creates a task.")


class Applied(BaseModel):
    dry_run: bool
    changes: list[Change]
    stopped: str | None = Field(None, description="Why the rest was not applied. Applying again is safe.")


class ManifestErrors(BaseModel):
    detail: str
    mistakes: list[Mistake] = []
