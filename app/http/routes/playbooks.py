"""Routes that manage playbooks, and clone them from templates."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, Path, Query, Response

from app.control.playbooks import PlaybookEditor
from app.definitions.playbooks.library import Library
from app.definitions.playbooks.models import Playbook, PlaybookRef
from app.definitions.playbooks.store import PlaybookStore
from app.definitions.tasks.dependents import Dependents
from app.http.dependencies import CurrentCaller, IfMatch, Mine, tag
from app.http.idempotency import Keyed
from app.http.parts import Part
from app.http.routing import json_router
from app.http.schemas.playbooks import (
    CloneRequest,
    PlaybookInput,
    PlaybookView,
    PublishCheck,
    Published,
    TemplateView,
    VersionView,
)
from app.kit.errors import NotFound
from app.kit.fields import AgentId
from app.ops.templates.catalog import Templates

router = json_router("playbooks")

VersionNumber = Annotated[int, Path(ge=1, le=10**6)]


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
) -> list[PlaybookView]:
    found = await store.search(caller.email if mine else caller.scope, cursor, limit)
    latest = await store.latest([each.id for each in found])
    return [PlaybookView.of(each, latest.get(each.id)) for each in found if caller.may_access(each.owner_id)]


@router.post("/playbooks", status_code=201)
async def create_playbook(
    given: PlaybookInput, caller: CurrentCaller, editor: Part[PlaybookEditor], request: Keyed, reply: PlaybookReply
) -> PlaybookView:
    """Save a draft, which may be unfinished. Tasks can use it once it is published."""
    playbook = await editor.create(given.draft, caller, request=request)
    return await reply(playbook)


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
    playbook = await editor.update(playbook_id, given.draft, caller, expected)
    return await reply(playbook)


@router.delete("/playbooks/{playbook_id}", status_code=204)
async def delete_playbook(
    playbook_id: str, caller: CurrentCaller, editor: Part[PlaybookEditor], expected: IfMatch
) -> None:
    await editor.delete(playbook_id, caller, expected)


@router.get("/playbooks/{playbook_id}/check")
async def check_playbook(
    playbook_id: str, caller: CurrentCaller, playbooks: Part[Library], dependents: Part[Dependents], expected: IfMatch
) -> PublishCheck:
    """Which tasks publishing the draft would break. It is refused whenever publishing would be."""
    playbook = await playbooks.accessible(playbook_id, caller, expected)
    version = await playbooks.next_version(playbook, None, caller)
    return PublishCheck(breaks=await dependents.broken_by(version, playbook.owner_id))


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
    return Published.of(version, breaks=await dependents.broken_by(version, playbook.owner_id))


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
    playbook = await editor.create(draft, caller, template.origin, request=request)
    return await reply(playbook)
