"""Offering a logged delivery again, to the task as it is now."""

from dataclasses import dataclass

from app.definitions.tasks.models import Task
from app.definitions.tasks.triggers import InboundTrigger, WebhookTrigger
from app.kit.errors import Conflict, Refusal
from app.kit.idempotency import KeyedRequest
from app.senders.delivery import can_keep_header
from app.triggers.deliveries.history import DeliveryHistory
from app.triggers.deliveries.outcomes import DeliveryOutcome
from app.triggers.deliveries.pipeline import DeliveryPipeline


@dataclass(frozen=True)
class Replayer:
    """The rate limit is for senders, so it does not hold an owner back. The limits on pending work do."""

    deliveries: DeliveryHistory
    gateway: DeliveryPipeline

    async def replay(
        self, task: Task, delivery_id: str, by: str, request: KeyedRequest | None = None
    ) -> DeliveryOutcome:
        run_id = request.id_for(delivery_id) if request else None
        if run_id and await self.deliveries.has_run(run_id):  # whatever has become of the task since
            return DeliveryOutcome("accepted", run_id)
        _require_listening(task)
        kept = await self.deliveries.get(task.id, delivery_id)
        if kept.context is None:
            gone = "has expired" if kept.summary.outcome in ("accepted", "duplicate") else "was never kept"
            raise Conflict(f"The delivery's body {gone}, so only its sender can send it again.")
        run = await self.gateway.rehearse(
            _for_replay(task), kept.context, run_id=run_id, requested_by=by, replay_of=delivery_id
        )
        return run if isinstance(run, DeliveryOutcome) else await self.gateway.admit(run, kept.claim)

    async def replay_all(
        self, task: Task, delivery_ids: list[str], by: str, request: KeyedRequest | None = None
    ) -> dict[str, DeliveryOutcome]:
        """In the order in which they came. One that cannot be replayed does not stop the others."""
        if not (request and request.answered):
            _require_listening(task)
        outcomes = {}
        for delivery_id in await self.deliveries.oldest_first(task.id, delivery_ids):
            try:
                outcomes[delivery_id] = await self.replay(task, delivery_id, by, request)
            except Refusal as refusal:
                outcomes[delivery_id] = DeliveryOutcome.refused(refusal)
        return outcomes


def _require_listening(task: Task) -> None:
    if not (task.enabled and isinstance(task.trigger, InboundTrigger)):
        raise Conflict("Only an enabled webhook or event task can replay a delivery.")


def _for_replay(task: Task) -> Task:
    """Without the filter's conditions on headers that are never kept, which no replay could meet."""
    trigger = task.trigger
    if not (isinstance(trigger, WebhookTrigger) and trigger.filter):
        return task
    conditions = [each for each in trigger.filter.conditions if each.source != "header" or can_keep_header(each.field)]
    narrowed = trigger.filter.model_copy(update={"conditions": conditions})
    return task.model_copy(update={"trigger": trigger.model_copy(update={"filter": narrowed})})
