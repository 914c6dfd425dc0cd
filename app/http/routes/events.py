"""The route for CloudEvents."""

from fastapi import Request
from pydantic import BaseModel, Field

from app.http.bodies import read_body
from app.http.dependencies import CurrentCaller, Part
from app.http.routing import json_router
from app.kit.settings import Settings
from app.triggers.deliveries.models import OutcomeKind
from app.triggers.events.cloudevents import JSON, STRUCTURED, CloudEvent, read_event
from app.triggers.events.router import EventRouter

router = json_router("events")

_EXAMPLE = {"specversion": "1.0", "id": "7", "source": "ci", "type": "build.failed", "data": {"branch": "main"}}
_BODY = {"content": {STRUCTURED: {"schema": CloudEvent.model_json_schema(), "example": _EXAMPLE}, JSON: {"schema": {}}}}


class TaskOutcome(BaseModel):
    task_id: str
    outcome: OutcomeKind
    run_id: str | None
    reason: str | None


class EventReceipt(BaseModel):
    tasks: list[TaskOutcome] = Field(description="Each enabled task, the caller's or a team's, with the event's type.")
    kept_for_steps: bool = Field(description="A run under way has a step that waits for events of this type.")


@router.post("/events", status_code=202, openapi_extra={"requestBody": _BODY})
async def publish_event(
    request: Request, caller: CurrentCaller, settings: Part[Settings], events: Part[EventRouter]
) -> EventReceipt:
    """A CloudEvent 1.0, structured or binary, for the caller's and their teams' tasks. A repeat is safe."""
    body = await read_body(request, settings.webhook_max_payload_bytes)
    outcomes, kept = await events.route(read_event(request.headers, body, caller.email), caller)
    tasks = [
        TaskOutcome(task_id=task_id, outcome=outcome.kind, run_id=outcome.run_id, reason=outcome.reason)
        for task_id, outcome in outcomes.items()
    ]
    return EventReceipt(tasks=tasks, kept_for_steps=kept)
