"""Routes for the owner of a trigger: its log, replay, a test, and its secret."""

from typing import Annotated

from fastapi import Query, Response

from app.control.audit import Entry
from app.control.tasks.rotation import Rotated, RotationRequest
from app.http.idempotency import Keyed
from app.http.preconditions import IfMatch
from app.http.routing import CurrentServices, json_router
from app.kit.errors import Conflict
from app.kit.identity.authenticators import CurrentCaller
from app.triggers.deliveries.outcomes import DeliveryOutcome, OutcomeKind
from app.triggers.deliveries.schemas import DeliveryDetail, DeliveryIds, DryRunResult, LoggedDelivery, Replayed, Sample

router = json_router("triggers")


def _replayed(delivery_id: str, outcome: DeliveryOutcome) -> Replayed:
    return Replayed(id=delivery_id, outcome=outcome.kind, reason=outcome.reason, run_id=outcome.run_id)


@router.get("/tasks/{task_id}/deliveries")
async def list_deliveries(
    task_id: str,
    caller: CurrentCaller,
    services: CurrentServices,
    limit: Annotated[int, Query(ge=1, le=500)] = 100,
    cursor: Annotated[str | None, Query(description="The id of the last delivery on the page before.")] = None,
    outcome: Annotated[list[OutcomeKind] | None, Query()] = None,
) -> list[LoggedDelivery]:
    """What became of each delivery, and why. Newest first."""
    await services.tasks.accessible(task_id, caller)
    return await services.deliveries.page(task_id, outcome or [], cursor, limit)


@router.get("/tasks/{task_id}/deliveries/{delivery_id}")
async def get_delivery(
    task_id: str, delivery_id: str, caller: CurrentCaller, services: CurrentServices
) -> DeliveryDetail:
    """One entry of the log, with its body."""
    await services.tasks.accessible(task_id, caller)
    kept = await services.deliveries.get(task_id, delivery_id)
    return DeliveryDetail(
        **vars(kept.summary),
        content_type=kept.context.content_type if kept.context else None,
        body=kept.context.body.decode(errors="backslashreplace") if kept.context else None,
    )


@router.post(
    "/tasks/{task_id}/deliveries/{delivery_id}/replay",
    status_code=202,
    responses={200: {"model": Replayed, "description": "A retry or an earlier replay has already given it a run."}},
)
async def replay_delivery(
    task_id: str, delivery_id: str, caller: CurrentCaller, services: CurrentServices, request: Keyed, response: Response
) -> Replayed:
    """Queue a new run from a logged delivery, if the trigger as it is now accepts it."""
    task = await services.tasks.accessible(task_id, caller)
    outcome = await services.replayer.replay(task, delivery_id, caller.email, request)
    if outcome.run_id is None:
        raise outcome.refusal or Conflict(f"The trigger filters this delivery out. {outcome.reason}")
    if outcome.kind == "duplicate":
        response.status_code = 200
    return _replayed(delivery_id, outcome)


@router.post("/tasks/{task_id}/deliveries/replay")
async def replay_deliveries(
    task_id: str, given: DeliveryIds, caller: CurrentCaller, services: CurrentServices, request: Keyed
) -> list[Replayed]:
    """Replay several deliveries, oldest first. One that cannot be replayed does not stop the others."""
    task = await services.tasks.accessible(task_id, caller)
    outcomes = await services.replayer.replay_all(task, given.delivery_ids, caller.email, request)
    for delivery_id, outcome in outcomes.items():
        if outcome.kind == "accepted" and not (request and request.answered):
            ids = {"task_id": task_id, "delivery_id": delivery_id, "run_id": outcome.run_id}
            entry = Entry(action="replay_delivery", actor=caller.email, via="api", **ids)
            await services.audit.record(entry, [task.owner_id])
    return [_replayed(delivery_id, outcome) for delivery_id, outcome in outcomes.items()]


@router.post("/tasks/{task_id}/test")
async def rehearse_task(
    task_id: str, caller: CurrentCaller, services: CurrentServices, given: Sample | None = None
) -> DryRunResult:
    """Show whether a sample delivery would fire the task, and with what inputs and message. Nothing runs."""
    return await services.rehearser.rehearse(await services.tasks.accessible(task_id, caller), given or Sample())


@router.post("/tasks/{task_id}/rotate-secret")
async def rotate_secret(
    task_id: str,
    caller: CurrentCaller,
    services: CurrentServices,
    request: Keyed,
    expected: IfMatch,
    given: RotationRequest | None = None,
) -> Rotated:
    """Replace the webhook secret. The old one also verifies until the overlap ends."""
    return await services.rotation.rotate(task_id, given or RotationRequest(), caller, request, expected)
