"""The dialect of Slack, which shows a person an error unless their command or click is answered with a 200."""

from fastapi import Response
from fastapi.responses import JSONResponse

from app.senders.delivery import Delivery
from app.senders.provider import BodyField, DeliveryKey
from app.triggers.deliveries.models import DeliveryOutcome
from app.triggers.webhooks.dialects.base import Dialect


class SlackDialect(Dialect):
    def receipt(self, task_id: str, outcome: DeliveryOutcome, delivery: Delivery, key: DeliveryKey | None) -> Response:
        if not delivery.payload.is_form:  # an event
            return super().receipt(task_id, outcome, delivery, key)
        if not BodyField("command").read(delivery):  # a click or a dialog, where a body would be an instruction
            return Response()
        text = f"Queued as run {outcome.run_id}." if outcome.run_id else "The task's rules filtered this command out."
        return JSONResponse({"response_type": "ephemeral", "text": text})
