"""What an A2A agent sends. The models take both versions of the protocol, and only the fields we need."""

import json
from itertools import takewhile
from typing import Annotated, Any, Self

from pydantic import AfterValidator, AliasChoices, AliasPath, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

_Id = Annotated[str, Field(max_length=1000)]


class RemoteTask(BaseModel):
    """What another worker, or a later call, must know of a task. As JSON, this is a call's `remote_task_id`."""

    context_id: str | None = None
    task_id: str | None = None
    asked: str | None = None  # identifies the status that held a question
    artifacts_when_asked: str | None = None  # a digest
    has_artifacts: bool = False

    @classmethod
    def parse(cls, remote_task_id: str | None) -> Self:
        return cls.model_validate_json(remote_task_id or "{}")


class _Wire(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, defer_build=True)


class _Part(_Wire):
    text: str | None = None
    data: Any = None
    filename: str | None = Field(None, validation_alias=AliasChoices("filename", AliasPath("file", "name")))
    url: str | None = Field(None, validation_alias=AliasChoices("url", AliasPath("file", "uri")))
    metadata: dict[str, Any] | None = None

    @property
    def is_thought(self) -> bool:
        """The protocol has no word for thinking. These are the marks of Google's ADK and of kagent."""
        return any((self.metadata or {}).get(mark) for mark in ("adk_thought", "kagent_thought", "thought"))

    def __str__(self) -> str:
        """A file is only named. Nothing is fetched from an address that an agent gives."""
        if self.text is not None:
            return self.text
        if self.data is not None:
            return json.dumps(self.data, ensure_ascii=False)
        return f"[File: {' '.join(filter(None, [self.filename, self.url])) or 'unnamed'}]"


class Content(_Wire):
    """A message or an artifact."""

    id: _Id = Field("", validation_alias=AliasChoices("artifactId", "messageId"))
    context_id: _Id | None = None
    role: str | None = None
    parts: Annotated[list[_Part], AfterValidator(lambda parts: [part for part in parts if not part.is_thought])] = []

    @property
    def is_ours(self) -> bool:
        return self.role in ("user", "ROLE_USER")

    def __str__(self) -> str:
        words = all(part.text is not None for part in self.parts)  # a stream's chunks pile up as parts
        return ("" if words else "\n").join(map(str, self.parts))


class TaskStatus(_Wire):
    state: Annotated[str, AfterValidator(lambda name: name.removeprefix("TASK_STATE_").lower().replace("_", "-"))] = ""
    message: Content | None = None
    timestamp: _Id | None = None

    @property
    def identity(self) -> str:
        return f"{self.state} {self.timestamp} {self.message.id if self.message else ''}"


class TaskUpdate(_Wire):
    """A whole task, or an update of its status or of one artifact."""

    task_id: _Id = Field(validation_alias=AliasChoices("taskId", "id"))
    context_id: _Id | None = None
    status: TaskStatus | None = None
    history: list[Content] | None = None
    artifacts: list[Content] | None = None
    artifact: Content | None = None
    append: bool | None = None

    @property
    def last_message(self) -> str:
        """The last thing in the history that the agent has said since we spoke."""
        since = takewhile(lambda message: not message.is_ours, reversed(self.history or []))
        return next((text for text in map(str, since) if text.strip()), "")
