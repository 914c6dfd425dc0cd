"""Routes that try a changed definition on a task's past runs."""

from typing import Any, Self

from fastapi import Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, model_validator

from app.agents.usage import Usage
from app.control.comparisons import Change, Comparisons
from app.definitions.playbooks.models import PlaybookDefinition
from app.definitions.playbooks.store import PlaybookStore
from app.definitions.tasks.store import TaskStore
from app.http.dependencies import CurrentCaller, Part
from app.http.idempotency import Keyed
from app.http.routes.tasks import TaskRequest
from app.http.routing import json_router
from app.kit.identity.access import Permission
from app.ops.manifests.comparing import change_in
from app.ops.manifests.models import InvalidManifest, ManifestErrors, read_manifest
from app.runs.comparisons.models import MOST_RUNS, Comparison, ComparisonHeader, Result
from app.runs.comparisons.store import ComparisonStore

router = json_router("comparisons")


class ComparisonRequest(BaseModel, json_schema_extra={"examples": [{"last": 5}]}):
    """With no change, it runs the task as it is saved."""

    task: TaskRequest | None = Field(None, description="As for a PUT. Its budget and its team stay as they are saved.")
    playbook: PlaybookDefinition | None = Field(None, description="In place of the one that the task names.")
    manifest: dict[str, Any] | None = Field(None, description="Or take both from this, which is as for `POST /apply`.")
    last: int = Field(20, ge=1, le=MOST_RUNS, description="How many of the latest runs to try it on.")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.manifest is not None and (self.task or self.playbook):
            raise ValueError("Give either manifest, or task and playbook")
        return self


class ComparisonView(ComparisonHeader):
    results: list[Result] = Field(description="For the past runs that have been tried so far.")
    usage_before: Usage = Field(description="Of those past runs.")
    usage_after: Usage = Field(description="Of the changed definition on them.")


async def _view(comparison: Comparison, store: ComparisonStore) -> ComparisonView:
    results = await store.results(comparison)
    return ComparisonView(
        **vars(comparison),
        results=results,
        usage_before=Usage.total(each.before.usage for each in results),
        usage_after=Usage.total(each.after.usage for each in results),
    )


@router.post(
    "/tasks/{task_id}/comparisons",
    status_code=202,
    response_model=ComparisonView,
    responses={422: {"model": ManifestErrors, "description": "The changed definition is invalid."}},
)
async def compare_task(
    task_id: str,
    given: ComparisonRequest,
    caller: CurrentCaller,
    tasks: Part[TaskStore],
    playbooks: Part[PlaybookStore],
    comparisons: Part[Comparisons],
    request: Keyed,
) -> ComparisonView | Response:
    """Run a changed definition on the task's latest runs. Models are called and paid for, but no write is made."""
    stored, change = await tasks.accessible(task_id, caller, Permission.EDIT), Change(given.task, given.playbook)
    if given.manifest is not None:
        try:
            change = await change_in(read_manifest(given.manifest), stored, playbooks, caller)
        except InvalidManifest as found:
            refused = ManifestErrors(detail="The manifest has mistakes.", mistakes=found.mistakes[:100])
            return JSONResponse(refused.model_dump(), 422)
    return await _view(await comparisons.start(stored, change, given.last, caller, request), comparisons.store)


@router.get("/tasks/{task_id}/comparisons")
async def list_comparisons(
    task_id: str, caller: CurrentCaller, tasks: Part[TaskStore], store: Part[ComparisonStore]
) -> list[ComparisonHeader]:
    """The latest hundred that have not expired, newest first."""
    await tasks.permitted(task_id, caller)
    return await store.of_task(task_id)


@router.get("/tasks/{task_id}/comparisons/{comparison_id}")
async def get_comparison(
    task_id: str, comparison_id: str, caller: CurrentCaller, comparisons: Part[Comparisons]
) -> ComparisonView:
    """With its results so far. Ask again while `state` is `running`."""
    return await _view(await comparisons.accessible(task_id, comparison_id, caller), comparisons.store)


@router.post("/tasks/{task_id}/comparisons/{comparison_id}/cancel")
async def cancel_comparison(
    task_id: str, comparison_id: str, caller: CurrentCaller, comparisons: Part[Comparisons]
) -> ComparisonView:
    """Stop it, and keep the results that it has. One that has ended stays as it is."""
    return await _view(await comparisons.cancel(task_id, comparison_id, caller), comparisons.store)
