"""Routes that manage playbooks."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import Path, Query
from pydantic import Field, model_validator

from app.errors import NotFound
from app.identity.authenticators import CurrentCaller, Mine
from app.playbooks.models import Definition, Origin, Playbook, PlaybookRef, Version
from app.services import Services
from app.web.routing import CurrentServices, json_router

router = json_router("playbooks")

VersionNumber = Annotated[int, Path(ge=1, le=10**6)]


class PlaybookView(Definition):
    """The draft."""

    id: str
    owner_id: str
    latest_version: int | None = Field(description="Null until it is first published.")
    cloned_from: Origin | None
    updated_at: datetime


class PlaybookInput(Definition):
    @model_validator(mode="before")
    @classmethod
    def _without_read_only_fields(cls, given: Any) -> Any:
        """So that what was read can be edited and sent back."""
        read_only = PlaybookView.model_fields.keys() - Definition.model_fields.keys()
        return {name: given[name] for name in given if name not in read_only} if isinstance(given, dict) else given

    @property
    def definition(self) -> Definition:
        return Definition(**vars(self))


class VersionView(Definition):
    id: str
    version: int
    published_by: str
    published_at: datetime


async def _views(playbooks: list[Playbook], services: Services) -> list[PlaybookView]:
    latest = await services.playbooks.store.latest_numbers([each.id for each in playbooks])
    return [
        PlaybookView(**vars(each.draft), **each.model_dump(exclude={"draft"}), latest_version=latest.get(each.id))
        for each in playbooks
    ]


async def playbook_view(playbook: Playbook, services: Services) -> PlaybookView:
    (view,) = await _views([playbook], services)
    return view


def _version_view(version: Version) -> VersionView:
    facts = version.model_dump(exclude={"definition", "playbook_id"})
    return VersionView(id=version.playbook_id, **vars(version.definition), **facts)


@router.get("/playbooks")
async def list_playbooks(
    caller: CurrentCaller,
    services: CurrentServices,
    limit: Annotated[int, Query(ge=1, le=500)] = 500,
    cursor: Annotated[str, Query(description="The id of the last playbook on the page before.")] = "",
    mine: Mine = False,
) -> list[PlaybookView]:
    found = await services.playbooks.store.search(caller.email if mine else caller.scope, cursor, limit)
    return await _views([each for each in found if caller.may_access(each.owner_id)], services)


@router.post("/playbooks", status_code=201)
async def create_playbook(given: PlaybookInput, caller: CurrentCaller, services: CurrentServices) -> PlaybookView:
    """Save a draft. Tasks can use it once it is published."""
    return await playbook_view(await services.playbooks.create(given.definition, caller), services)


@router.get("/playbooks/{playbook_id}")
async def get_playbook(playbook_id: str, caller: CurrentCaller, services: CurrentServices) -> PlaybookView:
    return await playbook_view(await services.playbooks.accessible(playbook_id, caller), services)


@router.put("/playbooks/{playbook_id}")
async def update_playbook(
    playbook_id: str, given: PlaybookInput, caller: CurrentCaller, services: CurrentServices
) -> PlaybookView:
    """Replace the draft. Published versions, and so the tasks, are untouched."""
    return await playbook_view(await services.playbooks.update(playbook_id, given.definition, caller), services)


@router.delete("/playbooks/{playbook_id}", status_code=204)
async def delete_playbook(playbook_id: str, caller: CurrentCaller, services: CurrentServices) -> None:
    await services.playbooks.delete(playbook_id, caller)


@router.post("/playbooks/{playbook_id}/publish")
async def publish_playbook(playbook_id: str, caller: CurrentCaller, services: CurrentServices) -> VersionView:
    """Freeze the draft as the next version. An unchanged draft gives the latest version again."""
    return _version_view(await services.playbooks.publish(playbook_id, caller))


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
    return [_version_view(each) for each in await services.playbooks.store.versions(playbook_id, cursor, limit)]


@router.get("/playbooks/{playbook_id}/versions/{version}")
async def get_version(
    playbook_id: str, version: VersionNumber, caller: CurrentCaller, services: CurrentServices
) -> VersionView:
    playbook = await services.playbooks.accessible(playbook_id, caller)
    if found := await services.playbooks.store.version(PlaybookRef(id=playbook.id, version=version)):
        return _version_view(found)
    raise NotFound("The playbook has no such version.")
