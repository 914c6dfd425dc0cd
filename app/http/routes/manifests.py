"""Routes that apply and export manifests."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

from fastapi import Body, Query, Response
from fastapi.responses import JSONResponse
from pymongo.errors import PyMongoError

from app.control.audit import Entry
from app.http.routing import CurrentServices, json_router
from app.kit.errors import Unavailable
from app.kit.identity.authenticators import CurrentCaller
from app.kit.identity.caller import Caller
from app.ops.manifests.applying import Applier
from app.ops.manifests.dry_run import DryRunPlaybookStore, DryRunTaskStore
from app.ops.manifests.forms import InvalidManifest, manifest_schema, read_manifest
from app.ops.manifests.models import Applied, Change, Manifest, ManifestErrors, Mistake
from app.wiring.services import Services

router = json_router("manifests")

EXAMPLE = {
    "tasks": [
        {"key": "hello", "name": "Hello", "dynamic_agent_id": "demo", "prompt": "Hi.", "trigger": {"type": "manual"}}
    ]
}


@router.post(
    "/apply",
    response_model=Applied,
    responses={
        207: {"model": Applied, "description": "Only some changes were made. `stopped` says why."},
        422: {"model": ManifestErrors, "description": "Nothing was changed."},
    },
)
async def apply_manifest(
    given: Annotated[dict[str, Any], Body(description="As `GET /apply/schema` describes.", examples=[EXAMPLE])],
    caller: CurrentCaller,
    services: CurrentServices,
    response: Response,
    dry_run: Annotated[bool, Query(description="Check and compare, and change nothing.")] = False,
) -> Applied | Response:
    """Create or replace the caller's tasks and playbooks that the manifest names. All are checked before any is."""
    try:
        manifest = read_manifest(given)
        planned = await _rehearse(manifest, caller, services)
    except InvalidManifest as found:
        refused = ManifestErrors(
            detail="The manifest has mistakes. Nothing was changed.", mistakes=found.mistakes[:100]
        )
        return JSONResponse(refused.model_dump(), 422)
    if dry_run or all(change.action == "unchanged" for change in planned):
        return Applied(dry_run=dry_run, changes=planned)
    applied = await _carry_out(manifest, caller, services)
    response.status_code = 207 if applied.stopped else 200
    return applied


@router.get("/apply/schema")
async def get_manifest_schema(_: CurrentCaller) -> dict[str, Any]:
    """The JSON Schema of a manifest."""
    return manifest_schema()


@router.get("/export")
async def export_manifest(caller: CurrentCaller, services: CurrentServices) -> dict[str, list[Any]]:
    """The caller's own tasks and published playbooks, as a manifest. It holds no secret.

    `x-warnings`, if it is there, says what would not apply back as it stands.
    """
    return await Applier(services.editor, caller).export()


async def _rehearse(manifest: Manifest, caller: Caller, services: Services) -> list[Change]:
    library = replace(services.playbooks, store=DryRunPlaybookStore(services.database))
    editor = replace(services.editor, store=DryRunTaskStore(services.database), playbooks=library)
    results = [result async for result in Applier(editor, caller).apply(manifest)]
    if mistakes := [result for result in results if isinstance(result, Mistake)]:
        raise InvalidManifest(mistakes)
    return [result.model_copy(update={"webhook_setup": None}) for result in results if isinstance(result, Change)]


async def _carry_out(manifest: Manifest, caller: Caller, services: Services) -> Applied:
    """If it has to stop part-way, it still tells of what it did, since that includes secrets that are shown once."""
    applied = Applied(dry_run=False, changes=[])
    try:
        async for result in Applier(services.editor, caller).apply(manifest):
            if isinstance(result, Mistake):
                applied.stopped = f"{'.'.join(map(str, result.path))}: {result.message}"
                break
            applied.changes.append(result)
            if result.action != "unchanged":
                await services.audit.record(_entry(result, caller), [caller.email])
    except Unavailable as reason:
        applied.stopped = str(reason)
    except PyMongoError:
        applied.stopped = "MongoDB is unavailable."
    edited = [change for change in applied.changes if change.kind == "task" and change.action != "unchanged"]
    await asyncio.gather(*(_put_in_force(change, services) for change in edited))
    return applied


async def _put_in_force(change: Change, services: Services) -> None:
    """A misspelt agent is no reason to refuse a task, but its owner should hear of it now."""
    await services.sync.after_edit(change.id)
    with suppress(PyMongoError):
        task = await services.tasks.find(change.id)
        ack = task.last_ack if task else None
        if ack and ack.ack_status == "failed" and not any(ack.ack_detail in note for note in change.notes):
            change.notes.append(f"It cannot use its agent: {ack.ack_detail}")


def _entry(change: Change, caller: Caller) -> Entry:
    if change.kind == "playbook":
        return Entry(action="publish_playbook", actor=caller.email, via="api", playbook_id=change.id)
    return Entry(action=f"{change.action}_task", actor=caller.email, via="api", task_id=change.id, fields=change.fields)
