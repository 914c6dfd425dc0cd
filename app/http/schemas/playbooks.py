"""Playbooks and templates as requests and replies."""

from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel, Field, model_validator

from app.definitions.playbooks.models import Draft, LatestVersion, Playbook, PlaybookDefinition, TemplateRef, Version
from app.definitions.tasks.dependents import BrokenTask
from app.kit.fields import AgentId, Name, same_json, without
from app.kit.validation import FieldError
from app.ops.templates.catalog import Template, TemplateStatus


class PlaybookView(Draft):
    """The draft."""

    id: str
    owner_id: str
    latest_version: int | None = Field(description="Null until it is first published.")
    unpublished_changes: bool = Field(description="The draft differs from the latest version, or there is none.")
    problems: list[FieldError] = Field(description="What must be finished before the draft can be published.")
    cloned_from: TemplateRef | None
    updated_at: datetime

    @classmethod
    def of(cls, playbook: Playbook, latest: LatestVersion | None) -> Self:
        return cls(
            **vars(playbook.draft),
            **playbook.model_dump(include={"id", "owner_id", "cloned_from", "updated_at"}),
            latest_version=latest.version if latest else None,
            unpublished_changes=not (latest and same_json(latest.definition, playbook.draft)),
            problems=[each.alone() for each in playbook.draft.find_problems()],
        )


class PlaybookInput(Draft):
    @model_validator(mode="before")
    @classmethod
    def _without_read_only_fields(cls, given: object) -> object:
        return without(given, PlaybookView.model_fields.keys() - Draft.model_fields.keys())

    @model_validator(mode="after")
    def _is_small(self) -> Self:
        self.require_small()
        return self

    @property
    def draft(self) -> Draft:
        return Draft(**vars(self))


class VersionView(PlaybookDefinition):
    id: str
    version: int
    published_by: str
    published_at: datetime

    @classmethod
    def of(cls, version: Version, **more: Any) -> Self:
        facts = version.model_dump(exclude={"definition", "playbook_id"})
        return cls(id=version.playbook_id, **vars(version.definition), **facts, **more)


class PublishCheck(BaseModel):
    breaks: list[BrokenTask] = Field(description="The tasks that take the latest version, and do not fit this one.")


class Published(PublishCheck, VersionView):
    pass


class TemplateView(TemplateStatus, Template):
    name: str
    description: str | None


class CloneRequest(BaseModel):
    name: Name | None = Field(None, description="Otherwise the template's.")
    agents: dict[AgentId, AgentId] = Field({}, description="The agent for each role.")
    dynamic_agent_id: AgentId | None = Field(None, description="The agent for every other role. Otherwise the task's.")
