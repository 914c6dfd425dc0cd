"""The public routes that senders call."""

from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from pymongo.errors import PyMongoError

from app.http.bodies import decompressed, read_raw_body
from app.http.dependencies import Part
from app.http.problems import PROBLEMS, Problem
from app.http.routing import API
from app.kit.errors import Refusal
from app.kit.problems import outage
from app.outputs.webex.bot import EVENTS_PATH
from app.senders.delivery import Delivery
from app.senders.payload import Payload
from app.senders.providers import ACORNOPS_TIMESTAMP
from app.triggers.webhooks.dialects import (
    Accepted,
    AcornOps,
    AcornOpsProblem,
    AcornOpsReceipt,
    AgentfleetReceipt,
    Deferred,
    Ignored,
    reply,
)
from app.triggers.webhooks.follow_ups import FollowUps, WebexReplies
from app.triggers.webhooks.receiver import Receiver

RECEIPTS: dict[int | str, dict[str, Any]] = PROBLEMS | {
    200: {
        "model": Accepted | Ignored | dict[str, str],
        "description": "A duplicate, a ping, a filtered delivery or a handshake.",
    },
    202: {"model": Accepted, "description": "The run is on disk."},
}
IN_ANY_DIALECT: dict[int | str, dict[str, Any]] = {
    202: RECEIPTS[202] | {"model": Accepted | Deferred | AgentfleetReceipt | AcornOpsReceipt},
    **{status: problem | {"model": Problem | AcornOpsProblem} for status, problem in PROBLEMS.items()},
}
SIGNED_BODY = {
    "requestBody": {
        "description": "As the provider sends it, with its signature in the headers.",
        "content": {"application/json": {"schema": {}, "example": {"action": "opened"}}},
    }
}

router = APIRouter(tags=["webhooks"], responses=RECEIPTS)


async def read_delivery(request: Request, limit: int) -> Delivery:
    headers = dict(reversed(request.headers.items()))  # of a repeated header, the first counts
    raw = await read_raw_body(request, limit)
    body = decompressed(raw, headers, limit)
    return Delivery(headers, Payload(body, headers.get("content-type", "")), None if body is raw else raw)


@router.post(EVENTS_PATH, status_code=202)
async def receive_webex_event(request: Request, webex: Part[WebexReplies]) -> Response:
    return reply(await webex.receive(partial(read_delivery, request)))


@router.post(
    "/api/webhooks/{task_id}",
    status_code=202,
    responses=IN_ANY_DIALECT,
    openapi_extra=SIGNED_BODY,
    name="receive_agentfleet_delivery",
)
@router.post(API + "/hooks/{task_id}", status_code=202, responses=IN_ANY_DIALECT, openapi_extra=SIGNED_BODY)
async def receive_delivery(task_id: str, request: Request, receiver: Part[Receiver]) -> Response:
    """The providers `agentfleet` and `acornops` answer in their senders' own forms: see docs/reference/senders/."""
    try:
        return await receiver.receive(task_id, partial(read_delivery, request))
    except (Refusal, PyMongoError) as failure:
        # The task may be unknown or disabled, and the form of the reply must not tell which. So the request picks it.
        if ACORNOPS_TIMESTAMP.header not in request.headers:
            raise
        return AcornOps().refusal(failure if isinstance(failure, Refusal) else outage(failure))


@router.post(API + "/hooks/{task_id}/follow-up", status_code=202, openapi_extra=SIGNED_BODY)
async def receive_follow_up(task_id: str, request: Request, follow_ups: Part[FollowUps]) -> Response:
    return reply(await follow_ups.receive(task_id, partial(read_delivery, request)))


async def confirm_url() -> dict[str, str]:
    """Some senders check a URL before they save it. The answer is the same whether or not there is such a task."""
    return {"detail": "Send deliveries with POST."}


# Few senders follow a redirect, so a trailing slash is served in place.
router.add_api_route(API + "/hooks/{task_id}/follow-up/", receive_follow_up, methods=["POST"], include_in_schema=False)
for path in ("/api/webhooks/{task_id}", API + "/hooks/{task_id}"):
    router.add_api_route(f"{path}/", receive_delivery, methods=["POST"], include_in_schema=False)
    for ending in ("", "/"):
        router.add_api_route(path + ending, confirm_url, methods=["GET", "HEAD"], include_in_schema=False)
