"""Routes that show what a task or a playbook was, and put that back."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from fastapi import Query
from pydantic import BaseModel, Field

from app.control import restoring
from app.control.playbooks import PlaybookEditor
from app.control.tasks.steering import TaskControl
from app.definitions.playbooks.library import Library
from app.definitions.tasks.authors import RevisionHeader
from app.definitions.tasks.revisions import Revision
from app.definitions.tasks.store import TaskStore
from app.http.dependencies import CurrentCaller, IfMatch, Part
from app.http.routes.playbooks import PlaybookReply, PlaybookView, VersionNumber
from app.http.routes.tasks import SavedTask, TaskReply
from app.http.routing import json_router
from app.kit.diffs import FieldDiff, diff

router = json_router("revisions")

Base = Annotated[
    int | None, Query(ge=0, le=10**6, description="What to compare with. Otherwise the one before; 0 is nothing.")
]


class Diff(BaseModel):
    base: int = Field(description="The number of the `-` side. 0 is nothing.")
    number: int = Field(description="The number of the `+` side.")
    changes: list[FieldDiff]


async def _diff(definition: Callable[[int], Awaitable[dict[str, Any]]], number: int, base: int | None) -> Diff:
    base = number - 1 if base is None else base
    after, before = await definition(number), await definition(base) if base else {}
    changes = await asyncio.to_thread(diff, before, after)  # long prompts take a while
    return Diff(base=base, number=number, changes=changes)


@router.get("/tasks/{task_id}/revisions")
async def list_revisions(
    task_id: str,
    caller: CurrentCaller,
    tasks: Part[TaskStore],
    limit: Annotated[int, Query(ge=1, le=500)] = 100,
    cursor: Annotated[int | None, Query(ge=1, le=10**6, description="The last number on the page before.")] = None,
) -> list[RevisionHeader]:
    """Who changed the task's definition or its owner, and when. Newest first."""
    return await tasks.revisions.page(await tasks.accessible(task_id, caller), cursor, limit)


@router.get("/tasks/{task_id}/revisions/{number}")
async def get_revision(task_id: str, number: VersionNumber, caller: CurrentCaller, tasks: Part[TaskStore]) -> Revision:
    """The task as it was then. It holds no secret."""
    return await tasks.revisions.get(await tasks.accessible(task_id, caller), number)


@router.get("/tasks/{task_id}/revisions/{number}/diff")
async def diff_revision(
    task_id: str,
    number: VersionNumber,
    caller: CurrentCaller,
    tasks: Part[TaskStore],
    base: Base = None,
    restorable: Annotated[bool, Query(description="Only the fields that a restore puts back.")] = False,
) -> Diff:
    """What the revision changed, or how it differs from another."""
    task = await tasks.accessible(task_id, caller)
    left_out = restoring.NOT_RESTORED if restorable else ()

    async def definition(each: int) -> dict[str, Any]:
        revision = await tasks.revisions.get(task, each)
        return {name: value for name, value in revision.definition.items() if name not in left_out}

    return await _diff(definition, number, base)


@router.post("/tasks/{task_id}/revisions/{number}/restore")
async def restore_task(
    task_id: str,
    number: VersionNumber,
    caller: CurrentCaller,
    control: Part[TaskControl],
    expected: IfMatch,
    reply: TaskReply,
) -> SavedTask:
    """Save the revision as a new one, as a PUT would. It does not put back `enabled`, the team or the owner."""
    return reply(await restoring.restore_task(control, task_id, number, caller, expected))


@router.get("/playbooks/{playbook_id}/versions/{version}/diff")
async def diff_version(
    playbook_id: str, version: VersionNumber, caller: CurrentCaller, playbooks: Part[Library], base: Base = None
) -> Diff:
    """What the version changed, or how it differs from another."""
    await playbooks.accessible(playbook_id, caller)

    async def definition(number: int) -> dict[str, Any]:
        found = await restoring.version_of(playbooks.store, playbook_id, number)
        return found.definition.model_dump(mode="json", exclude_defaults=True)

    return await _diff(definition, version, base)


@router.post("/playbooks/{playbook_id}/versions/{version}/restore")
async def restore_playbook(
    playbook_id: str,
    version: VersionNumber,
    caller: CurrentCaller,
    editor: Part[PlaybookEditor],
    expected: IfMatch,
    reply: PlaybookReply,
    discard_draft: Annotated[bool, Query(description="Go ahead even if the draft has unpublished changes.")] = False,
) -> PlaybookView:
    """Make the version the draft. Tasks run it once it is published, as the next version."""
    restored = await restoring.restore_playbook(editor, playbook_id, version, caller, expected, discard=discard_draft)
    return await reply(restored)
