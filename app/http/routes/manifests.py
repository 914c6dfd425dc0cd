"""Routes that apply and export manifests."""

from typing import Annotated, Any

from fastapi import Body, Query, Response
from fastapi.responses import JSONResponse

from app.http.dependencies import CurrentCaller, InTeam, Part
from app.http.routing import json_router
from app.ops.manifests.models import Applied, InvalidManifest, ManifestErrors, manifest_schema, read_manifest
from app.ops.manifests.service import Manifests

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
    manifests: Part[Manifests],
    response: Response,
    dry_run: Annotated[bool, Query(description="Check and compare, and change nothing.")] = False,
    prune: Annotated[bool, Query(description="Delete what earlier manifests made, and this one lacks.")] = False,
    prune_digest: Annotated[str | None, Query(description="A dry run's. If more or less would go, it is 409.")] = None,
) -> Applied | Response:
    """Create or replace the tasks and playbooks that the manifest names. All are checked before any is."""
    try:
        applied = await manifests.apply(read_manifest(given), caller, dry_run=dry_run, prune=prune, shown=prune_digest)
    except InvalidManifest as found:
        refused = ManifestErrors(
            detail="The manifest has mistakes. Nothing was changed.", mistakes=found.mistakes[:100]
        )
        return JSONResponse(refused.model_dump(), 422)
    response.status_code = 207 if applied.stopped else 200
    return applied


@router.get("/apply/schema")
async def get_manifest_schema(_: CurrentCaller) -> dict[str, Any]:
    """The JSON Schema of a manifest."""
    return manifest_schema()


@router.get("/export")
async def export_manifest(
    caller: CurrentCaller, manifests: Part[Manifests], team: InTeam = None
) -> dict[str, list[Any]]:
    """The caller's and their teams' tasks and published playbooks, as a manifest. It holds no secret.

    `x-warnings`, if it is there, says what would not apply back as it stands.
    """
    return await manifests.export(caller, team)
