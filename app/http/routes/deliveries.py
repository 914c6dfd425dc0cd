"""Routes for the owner of a trigger: its log, replay, a test, and its secret."""

from typing import Annotated

from fastapi import Query, Response
from pydantic import BaseModel, Field

from app.control.replay import Replayer
from app.control.tasks.secrets import Rotated, RotationRequest
from app.control.tasks.steering import TaskControl
from app.definitions.tasks.store import TaskStore
from app.http.dependencies import CurrentCaller, IfMatch, Part
from app.http.idempotency import Keyed
from app.http.routing import json_router
from app.kit.errors import Conflict
from app.kit.identity.access import Permission
from app.triggers.deliveries.history import DeliveryHistory
from app.triggers.deliveries.models import DeliveryOutcome, LoggedDelivery, OutcomeKind
from app.triggers.dry_run import DryRunner, DryRunResult, Sample

router = json_router("triggers")


class DeliveryDetail(LoggedDelivery):
    content_type: str | None
    body: str | None = Field(description="Null if it was never kept, or has expired.")


class DeliveryIds(BaseModel):
    delivery_ids: list[Annotated[str, Field(max_length=200)]] = Field(min_length=1, max_length=500)


class Replayed(BaseModel):
    id: str = Field(description="The delivery that was replayed.")
    outcome: OutcomeKind
    reason: str | None
    run_id: str | None


def _replayed(delivery_id: str, outcome: DeliveryOutcome) -> Replayed:
    return Replayed(id=delivery_id, outcome=outcome.kind, reason=outcome.reason, run_id=outcome.run_id)


@router.get("/tasks/{task_id}/deliveries")
async def list_deliveries(
    task_id: str,
    caller: CurrentCaller,
    tasks: Part[TaskStore],
    deliveries: Part[DeliveryHistory],
    limit: Annotated[int, Query(ge=1, le=500)] = 100,
    cursor: Annotated[str | None, Query(description="The id of the last delivery on the page before.")] = None,
    outcome: Annotated[list[OutcomeKind] | None, Query()] = None,
) -> list[LoggedDelivery]:
    """What became of each delivery, and why. Newest first."""
    await tasks.accessible(task_id, caller)
    return await deliveries.page(task_id, outcome or [], cursor, limit)


@router.get("/tasks/{task_id}/deliveries/{delivery_id}")
async def get_delivery(
    task_id: str, delivery_id: str, caller: CurrentCaller, tasks: Part[TaskStore], deliveries: Part[DeliveryHistory]
) -> DeliveryDetail:
    """One entry of the log, with its body."""
    await tasks.accessible(task_id, caller)
    stored = await deliveries.get(task_id, delivery_id)
    return DeliveryDetail(
        **vars(stored.summary),
        content_type=stored.raw.content_type if stored.raw else None,
        body=stored.raw.body.decode(errors="backslashreplace") if stored.raw else None,
    )


@router.post(
    "/tasks/{task_id}/deliveries/{delivery_id}/replay",
    status_code=202,
    responses={200: {"model": Replayed, "description": "A retry or an earlier replay has already given it a run."}},
)
async def replay_delivery(
    task_id: str,
    delivery_id: str,
    caller: CurrentCaller,
    tasks: Part[TaskStore],
    replayer: Part[Replayer],
    request: Keyed,
    expected: IfMatch,
    response: Response,
) -> Replayed:
    """Queue a new run from a logged delivery, if the trigger as it is now accepts it."""
    task = await tasks.accessible(task_id, caller, Permission.RUN)
    outcome = await replayer.replay(task, delivery_id, caller, request, expected)
    if outcome.run_id is None:
        raise outcome.refusal or Conflict(f"The trigger filters this delivery out. {outcome.reason}")
    if outcome.kind == "duplicate":
        response.status_code = 200
    return _replayed(delivery_id, outcome)


@router.post("/tasks/{task_id}/deliveries/replay")
async def replay_deliveries(
    task_id: str,
    given: DeliveryIds,
    caller: CurrentCaller,
    tasks: Part[TaskStore],
    replayer: Part[Replayer],
    request: Keyed,
    expected: IfMatch,
) -> list[Replayed]:
    """Replay several deliveries, oldest first. One that cannot be replayed does not stop the others."""
    task = await tasks.accessible(task_id, caller, Permission.RUN)
    outcomes = await replayer.replay_all(task, given.delivery_ids, caller, request, expected)
    return [_replayed(delivery_id, outcome) for delivery_id, outcome in outcomes.items()]


@router.post("/tasks/{task_id}/test")
async def rehearse_task(
    task_id: str,
    caller: CurrentCaller,
    dry_runner: Part[DryRunner],
    tasks: Part[TaskStore],
    given: Sample | None = None,
) -> DryRunResult:
    """Show whether a sample delivery would fire the task, and with what inputs and message. Nothing runs."""
    return await dry_runner.run(await tasks.accessible(task_id, caller), given or Sample())


@router.post("/tasks/{task_id}/rotate-secret")
async def rotate_secret(
    task_id: str,
    caller: CurrentCaller,
    control: Part[TaskControl],
    request: Keyed,
    expected: IfMatch,
    given: RotationRequest | None = None,
) -> Rotated:
    """Replace the webhook secret. The old one also verifies until the overlap ends. A member becomes the owner."""
    return await control.rotate_secret(task_id, given or RotationRequest(), caller, request, expected)
