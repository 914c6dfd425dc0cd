from functools import partial

from fastapi import APIRouter, Request, Response

from app.http.routes.webhooks import RECEIPTS, read_delivery
from app.http.routing import CurrentServices
from app.outputs.webex.bot import EVENTS_PATH
from app.triggers.webhooks.receipts import reply

router = APIRouter(tags=["webhooks"], responses=RECEIPTS)


@router.post(EVENTS_PATH, status_code=202)
async def receive_webex_event(request: Request, services: CurrentServices) -> Response:
    bot = services.webex.ready_bot()
    delivery = await read_delivery(request, services.settings.webhook_max_payload_bytes)
    receive = partial(services.webex.receive, bot, delivery)
    return reply(await services.receiver.buffer.serve(EVENTS_PATH, delivery, lambda entry: entry.retry(receive)))
