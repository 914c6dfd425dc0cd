from functools import partial

from fastapi import APIRouter, Request, Response

from app.http.parts import Part
from app.http.routes.webhooks import RECEIPTS, read_delivery
from app.kit.settings import Settings
from app.outputs.webex.bot import EVENTS_PATH
from app.triggers.webhooks.receipts import reply
from app.triggers.webhooks.receiver import Receiver
from app.triggers.webhooks.webex_replies import WebexReplies

router = APIRouter(tags=["webhooks"], responses=RECEIPTS)


@router.post(EVENTS_PATH, status_code=202)
async def receive_webex_event(
    request: Request, webex: Part[WebexReplies], settings: Part[Settings], receiver: Part[Receiver]
) -> Response:
    bot = webex.ready_bot()
    delivery = await read_delivery(request, settings.webhook_max_payload_bytes)
    receive = partial(webex.receive, bot, delivery)
    return reply(await receiver.buffer.serve(EVENTS_PATH, delivery, lambda entry: entry.retry(receive)))
