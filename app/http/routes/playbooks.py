"""Routes that manage playbooks, and clone them from templates."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Annotated, Any, Self

from fastapi import Depends, Path, Query, Response
from pydantic import BaseModel, Field, model_validator

from app.control.playbooks import PlaybookEditor
from app.definitions.playbooks.library import Library
from app.definitions.playbooks.models import (
    Draft,
    LatestVersion,
    Playbook,
    PlaybookDefinition,
    PlaybookRef,
    TemplateRef,
    Version,
)
from app.definitions.playbooks.store import PlaybookStore
from app.definitions.tasks.dependents import BrokenTask, Dependents, WaitingTask
from app.http.dependencies import CurrentCaller, IfMatch, InTeam, Mine, Part, tag
from app.http.idempotency import Keyed
from app.http.routing import json_router
from app.kit.errors import FieldError, NotFound
from app.kit.fields import AgentId, Name, Team, pick, same_json, without
from app.kit.identity.access import Permission, allows, scope_of
from app.ops.templates.catalog import Template, Templates, TemplateStatus

router = json_router("playbooks")

VersionNumber = Annotated[int, Path(ge=1, le=10**6)]


class PlaybookView(Draft):
    """The draft."""

    id: str
    key: str = Field(description="What a file calls it. Unique in its team, or else among its owner's playbooks.")
    owner_id: str
    team: str | None
    latest_version: int | None = Field(description="Null until it is first published.")
    unpublished_changes: bool = Field(description="The draft differs from the latest version, or there is none.")
    problems: list[FieldError] = Field(description="What must be finished before the draft can be published.")
    cloned_from: TemplateRef | None
    updated_at: datetime

    @classmethod
    def of(cls, playbook: Playbook, latest: LatestVersion | None) -> Self:
        return cls(
            **vars(playbook.draft),
            **playbook.model_dump(include={"id", "key", "owner_id", "team", "cloned_from", "updated_at"}),
            latest_version=latest.version if latest else None,
            unpublished_changes=not (latest and same_json(latest.definition, playbook.draft)),
            problems=[each.alone() for each in playbook.draft.find_problems()],
        )


class PlaybookInput(Draft):
    team: Team | None = Field(None, description="A group whose members share it. If left out, it keeps its team.")

    @model_validator(mode="before")
    @classmethod
    def _without_read_only_fields(cls, given: object) -> object:
        return without(given, PlaybookView.model_fields.keys() - cls.model_fields.keys())

    @model_validator(mode="after")
    def _is_small(self) -> Self:
        self.require_small()
        return self

    @property
    def draft(self) -> Draft:
        return Draft(**pick(self, Draft.model_fields))


class VersionView(PlaybookDefinition):
    id: str
    version: int
    published_by: str
    published_at: datetime

    @classmethod
    def of(cls, version: Version, **more: Any) -> Self:
        facts = version.model_dump(exclude={"definition", "playbook_id", "team"})
        return cls(id=version.playbook_id, **vars(version.definition), **facts, **more)


class PublishCheck(BaseModel):
    breaks: list[BrokenTask] = Field(description="The tasks that take the latest version, and do not fit this one.")
    waits: list[WaitingTask] = Field(
        description="Others' tasks, which keep their version until someone takes them over."
    )


class Published(PublishCheck, VersionView):
    pass


class TemplateView(TemplateStatus, Template):
    name: str
    description: str | None


class CloneRequest(BaseModel):
    name: Name | None = Field(None, description="Otherwise the template's.")
    team: Team | None = Field(None, description="A group whose members share the copy.")
    agents: dict[AgentId, AgentId] = Field({}, description="The agent for each role.")
    dynamic_agent_id: AgentId | None = Field(None, description="The agent for every other role. Otherwise the task's.")


async def _reply(store: Part[PlaybookStore], response: Response) -> Callable[[Playbook], Awaitable[PlaybookView]]:
    async def reply(playbook: Playbook) -> PlaybookView:
        tag(response, playbook.etag)
        return PlaybookView.of(playbook, (await store.latest([playbook.id])).get(playbook.id))

    return reply


PlaybookReply = Annotated[Callable[[Playbook], Awaitable[PlaybookView]], Depends(_reply)]


@router.get("/playbooks")
async def list_playbooks(
    caller: CurrentCaller,
    store: Part[PlaybookStore],
    limit: Annotated[int, Query(ge=1, le=500)] = 500,
    cursor: Annotated[str, Query(description="The id of the last playbook on the page before.")] = "",
    mine: Mine = False,
    team: InTeam = None,
) -> list[PlaybookView]:
    """The caller's playbooks and their teams', or everyone's for an admin."""
    found = await store.search(scope_of(caller, mine=mine, team=team), cursor, limit)
    latest = await store.latest([each.id for each in found])
    return [
        PlaybookView.of(each, latest.get(each.id)) for each in found if allows(caller, Permission.VIEW, each.ownership)
    ]


@router.post("/playbooks", status_code=201)
async def create_playbook(
    given: PlaybookInput, caller: CurrentCaller, editor: Part[PlaybookEditor], request: Keyed, reply: PlaybookReply
) -> PlaybookView:
    """Save a draft, which may be unfinished. Tasks can use it once it is published."""
    return await reply(await editor.create(given.draft, caller, team=given.team, request=request))


@router.get("/playbooks/{playbook_id}")
async def get_playbook(
    playbook_id: str, caller: CurrentCaller, playbooks: Part[Library], reply: PlaybookReply
) -> PlaybookView:
    return await reply(await playbooks.accessible(playbook_id, caller))


@router.put("/playbooks/{playbook_id}")
async def update_playbook(
    playbook_id: str,
    given: PlaybookInput,
    caller: CurrentCaller,
    editor: Part[PlaybookEditor],
    expected: IfMatch,
    reply: PlaybookReply,
) -> PlaybookView:
    """Replace the draft. Published versions, and so the tasks, are untouched."""
    team = given.team if "team" in given.model_fields_set else ...
    return await reply(await editor.update(playbook_id, given.draft, caller, expected, team))


@router.delete("/playbooks/{playbook_id}", status_code=204)
async def delete_playbook(
    playbook_id: str, caller: CurrentCaller, editor: Part[PlaybookEditor], expected: IfMatch
) -> None:
    await editor.delete(playbook_id, caller, expected)


@router.post("/playbooks/{playbook_id}/take-over")
async def take_over_playbook(
    playbook_id: str, caller: CurrentCaller, editor: Part[PlaybookEditor], expected: IfMatch, reply: PlaybookReply
) -> PlaybookView:
    """Become the owner of a team's playbook. Its tasks keep their owners."""
    return await reply(await editor.take_over(playbook_id, caller, expected))


@router.get("/playbooks/{playbook_id}/check")
async def check_playbook(
    playbook_id: str, caller: CurrentCaller, playbooks: Part[Library], dependents: Part[Dependents], expected: IfMatch
) -> PublishCheck:
    """Which tasks publishing the draft would break. It is refused whenever publishing would be."""
    playbook = await playbooks.accessible(playbook_id, caller, expected)
    version = await playbooks.next_version(playbook, None, caller)
    breaks, waits = await dependents.effects(version, playbook, caller)
    return PublishCheck(breaks=breaks, waits=waits)


@router.post("/playbooks/{playbook_id}/publish")
async def publish_playbook(
    playbook_id: str,
    caller: CurrentCaller,
    playbooks: Part[Library],
    editor: Part[PlaybookEditor],
    dependents: Part[Dependents],
    expected: IfMatch,
) -> Published:
    """Freeze the draft as the next version. An unchanged draft gives the latest version again."""
    playbook = await playbooks.accessible(playbook_id, caller)
    version = await editor.publish(playbook_id, caller, expected)
    breaks, waits = await dependents.effects(version, playbook, caller)
    return Published.of(version, breaks=breaks, waits=waits)


@router.get("/playbooks/{playbook_id}/versions")
async def list_versions(
    playbook_id: str,
    caller: CurrentCaller,
    playbooks: Part[Library],
    store: Part[PlaybookStore],
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
    cursor: Annotated[int | None, Query(ge=1, le=10**6, description="The last version on the page before.")] = None,
) -> list[VersionView]:
    """Newest first."""
    await playbooks.accessible(playbook_id, caller)
    return [VersionView.of(each) for each in await store.versions(playbook_id, cursor, limit)]


@router.get("/playbooks/{playbook_id}/versions/{version}")
async def get_version(
    playbook_id: str,
    version: VersionNumber,
    caller: CurrentCaller,
    playbooks: Part[Library],
    store: Part[PlaybookStore],
) -> VersionView:
    playbook = await playbooks.accessible(playbook_id, caller)
    if found := await store.version(PlaybookRef(id=playbook.id, version=version)):
        return VersionView.of(found)
    raise NotFound("The playbook has no such version.")


@router.get("/templates")
async def list_templates(
    caller: CurrentCaller,
    templates: Part[Templates],
    dynamic_agent_id: Annotated[AgentId | None, Query(description="Judge with this agent in every role.")] = None,
) -> list[TemplateView]:
    """Each with its readiness for the caller, checked now."""
    statuses = await templates.statuses(caller, caller.email.lower(), dynamic_agent_id)
    return [
        TemplateView(
            **vars(each), **vars(statuses[each.id]), name=each.definition.name, description=each.definition.description
        )
        for each in templates.by_id.values()
    ]


@router.post("/templates/{template_id}/clone", status_code=201)
async def clone_template(
    template_id: str,
    caller: CurrentCaller,
    templates: Part[Templates],
    editor: Part[PlaybookEditor],
    request: Keyed,
    reply: PlaybookReply,
    given: CloneRequest | None = None,
) -> PlaybookView:
    """Copy the template into a draft playbook of the caller's. Later versions of the template leave it alone."""
    template, given = templates.get(template_id), given or CloneRequest()
    definition = template.with_agents(given.agents, given.dynamic_agent_id)
    draft = definition.model_copy(update={"name": given.name or definition.name})
    return await reply(await editor.create(draft, caller, template.origin, team=given.team, request=request))
