"""The public routes that senders call."""

from typing import Any

from fastapi import APIRouter, Request, Response

from app.services import Services
from app.web.bodies import read_body
from app.web.routing import API, PROBLEMS, CurrentServices
from app.webhooks.delivery import Delivery
from app.webhooks.payload import Payload
from app.webhooks.receipts import Accepted, Ignored, reply

RECEIPTS: dict[int | str, dict[str, Any]] = PROBLEMS | {
    200: {
        "model": Accepted | Ignored | dict[str, str],
        "description": "A duplicate, a ping, a filtered delivery or a handshake.",
    },
    202: {"model": Accepted, "description": "The run is on disk."},
}

router = APIRouter(prefix=f"{API}/hooks", tags=["webhooks"], responses=RECEIPTS)


async def read_delivery(request: Request, services: Services) -> Delivery:
    body = await read_body(request, services.settings.webhook_max_payload_bytes)
    return Delivery(request.headers, Payload(body, request.headers.get("content-type", "")))


@router.post("/{task_id}", status_code=202)
async def receive_delivery(task_id: str, request: Request, services: CurrentServices) -> Response:
    hook = await services.receiver.hook(task_id)
    return reply(await services.receiver.receive(hook, await read_delivery(request, services)))


@router.post("/{task_id}/follow-up", status_code=202)
async def receive_follow_up(task_id: str, request: Request, services: CurrentServices) -> Response:
    task, trigger = await services.receiver.webhook_task(task_id)
    return reply(await services.receiver.receive_follow_up(task, trigger, await read_delivery(request, services)))
