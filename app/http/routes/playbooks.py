"""Routes that manage playbooks."""

from typing import Annotated

from fastapi import Path, Query, Response

from app.definitions.playbooks.models import Playbook, PlaybookRef, Version
from app.definitions.tasks.breakage import Breakage, BrokenTask
from app.http.idempotency import Keyed
from app.http.preconditions import IfMatch, tag
from app.http.routing import CurrentServices, json_router
from app.http.schemas.playbooks import PlaybookInput, PlaybookView, PublishCheck, Published, VersionView
from app.kit.errors import NotFound
from app.kit.identity.authenticators import CurrentCaller, Mine
from app.wiring.services import Services

router = json_router("playbooks")

VersionNumber = Annotated[int, Path(ge=1, le=10**6)]


async def playbook_view(playbook: Playbook, services: Services, response: Response) -> PlaybookView:
    tag(response, playbook.etag)
    return PlaybookView.of(playbook, (await services.playbooks.store.latest([playbook.id])).get(playbook.id))


async def _broken_by(version: Version, playbook: Playbook, services: Services) -> list[BrokenTask]:
    return await Breakage(services.tasks, services.playbooks.store).by(version, playbook.owner_id)


@router.get("/playbooks")
async def list_playbooks(
    caller: CurrentCaller,
    services: CurrentServices,
    limit: Annotated[int, Query(ge=1, le=500)] = 500,
    cursor: Annotated[str, Query(description="The id of the last playbook on the page before.")] = "",
    mine: Mine = False,
) -> list[PlaybookView]:
    found = await services.playbooks.store.search(caller.email if mine else caller.scope, cursor, limit)
    latest = await services.playbooks.store.latest([each.id for each in found])
    return [PlaybookView.of(each, latest.get(each.id)) for each in found if caller.may_access(each.owner_id)]


@router.post("/playbooks", status_code=201)
async def create_playbook(
    given: PlaybookInput, caller: CurrentCaller, services: CurrentServices, request: Keyed, response: Response
) -> PlaybookView:
    """Save a draft, which may be unfinished. Tasks can use it once it is published."""
    playbook = await services.playbooks.create(given.draft, caller, request=request)
    return await playbook_view(playbook, services, response)


@router.get("/playbooks/{playbook_id}")
async def get_playbook(
    playbook_id: str, caller: CurrentCaller, services: CurrentServices, response: Response
) -> PlaybookView:
    return await playbook_view(await services.playbooks.accessible(playbook_id, caller), services, response)


@router.put("/playbooks/{playbook_id}")
async def update_playbook(
    playbook_id: str,
    given: PlaybookInput,
    caller: CurrentCaller,
    services: CurrentServices,
    expected: IfMatch,
    response: Response,
) -> PlaybookView:
    """Replace the draft. Published versions, and so the tasks, are untouched."""
    playbook = await services.playbooks.update(playbook_id, given.draft, caller, expected)
    return await playbook_view(playbook, services, response)


@router.delete("/playbooks/{playbook_id}", status_code=204)
async def delete_playbook(
    playbook_id: str, caller: CurrentCaller, services: CurrentServices, expected: IfMatch
) -> None:
    await services.playbooks.delete(playbook_id, caller, expected)


@router.get("/playbooks/{playbook_id}/check")
async def check_playbook(
    playbook_id: str, caller: CurrentCaller, services: CurrentServices, expected: IfMatch
) -> PublishCheck:
    """Which tasks publishing the draft would break. It is refused whenever publishing would be."""
    playbook = await services.playbooks.accessible(playbook_id, caller, expected)
    version = await services.playbooks.next_version(playbook, None, caller)
    return PublishCheck(breaks=await _broken_by(version, playbook, services))


@router.post("/playbooks/{playbook_id}/publish")
async def publish_playbook(
    playbook_id: str, caller: CurrentCaller, services: CurrentServices, expected: IfMatch
) -> Published:
    """Freeze the draft as the next version. An unchanged draft gives the latest version again."""
    playbook = await services.playbooks.accessible(playbook_id, caller)
    version = await services.playbooks.publish(playbook_id, caller, expected)
    return Published.of(version, breaks=await _broken_by(version, playbook, services))


@router.get("/playbooks/{playbook_id}/versions")
async def list_versions(
    playbook_id: str,
    caller: CurrentCaller,
    services: CurrentServices,
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
    cursor: Annotated[int | None, Query(ge=1, le=10**6, description="The last version on the page before.")] = None,
) -> list[VersionView]:
    """Newest first."""
    await services.playbooks.accessible(playbook_id, caller)
    return [VersionView.of(each) for each in await services.playbooks.store.versions(playbook_id, cursor, limit)]


@router.get("/playbooks/{playbook_id}/versions/{version}")
async def get_version(
    playbook_id: str, version: VersionNumber, caller: CurrentCaller, services: CurrentServices
) -> VersionView:
    playbook = await services.playbooks.accessible(playbook_id, caller)
    if found := await services.playbooks.store.version(PlaybookRef(id=playbook.id, version=version)):
        return VersionView.of(found)
    raise NotFound("The playbook has no such version.")
