"""The one path from a verified delivery to a run: screen, limit the rate, admit, log."""

from dataclasses import dataclass
from typing import Any

from app.definitions.tasks.models import Task
from app.definitions.tasks.triggers import DEBOUNCE_KEY, EventTrigger, InboundTrigger, RateLimit
from app.kit.clock import now
from app.kit.errors import OverCapacity
from app.kit.metrics import Metrics
from app.kit.storage.mongo import promptly
from app.runs.admission.admission import Admission
from app.runs.admission.models import Admitted
from app.runs.debounce import debounced
from app.runs.drafts import draft
from app.runs.models import RawDelivery, Run
from app.runs.partitions import NO_KEY, partition_of
from app.senders.delivery import Claim, Delivery
from app.senders.payload import Payload
from app.triggers.deliveries.log import DeliveryLog
from app.triggers.deliveries.outcomes import DeliveryOutcome
from app.triggers.deliveries.rate_limits import RateLimiter
from app.triggers.rules.trigger_rules import TriggerRules


@dataclass(frozen=True)
class DeliveryPipeline:
    screening: TriggerRules
    rates: RateLimiter
    admission: Admission
    log: DeliveryLog
    metrics: Metrics

    async def offer(
        self,
        task: Task,
        context: RawDelivery,
        claim: Claim | None,
        delivery: Delivery | None = None,
        *,
        default_rate: RateLimit | None = None,
        run_id: str | None = None,
    ) -> DeliveryOutcome:
        """Returns once the run is on disk, or else the reason why there is none. Only an outage raises.

        `delivery` is the request behind `context`, if there is one, for a filter to read its headers. With a `run_id`,
        the call is safe to repeat.
        """
        assert isinstance(task.trigger, InboundTrigger)
        run = await self.rehearse(task, context, delivery, debounce=True, run_id=run_id)
        outcome = await self.admit(run, claim, task.trigger.rate_limit or default_rate) if isinstance(run, Run) else run
        if outcome.kind == "accepted":
            self.metrics.deliveries.labels(outcome.kind).inc()
        else:
            await self.log.record(task.id, outcome, context, claim)
        return outcome

    async def rehearse(
        self,
        task: Task,
        context: RawDelivery,
        delivery: Delivery | None = None,
        *,
        debounce: bool = False,
        **fields: Any,
    ) -> Run | DeliveryOutcome:
        """The run that the delivery would become, or what stops it. It has no side effect."""
        if isinstance(task.trigger, EventTrigger) and context.event != task.trigger.event_type:
            return DeliveryOutcome("filtered", reason=f"The trigger listens for {task.trigger.event_type} only.")
        delivery = delivery or Delivery(context.headers, Payload(context.body, context.content_type))
        passed = await self.screening.screen(task, delivery)
        if isinstance(passed, DeliveryOutcome):
            return passed
        run = draft(
            task,
            "webhook" if task.trigger.type == "webhook" else "event",
            partition=partition_of(task, passed.values.get("concurrency.key", NO_KEY)),
            delivery=context,
            received_at=now(),
            inputs=passed.inputs,
            metered_bytes=len(context.body),
            **fields,
        )
        if debounce and isinstance(task.trigger, InboundTrigger) and task.trigger.debounce:
            return debounced(run, task.trigger.debounce, passed.values.get(DEBOUNCE_KEY, NO_KEY))
        return run

    async def admit(self, run: Run, claim: Claim | None, rate: RateLimit | None = None) -> DeliveryOutcome:
        try:
            admitted = await (self._within(rate, run, claim) if rate else self.admission.admit(run, claim))
        except OverCapacity as refusal:
            return DeliveryOutcome.refused(refusal)
        if admitted.duplicate and admitted.run_id != run.run_id:  # else an earlier try of this very call wrote it
            return DeliveryOutcome("duplicate", admitted.run_id, "A delivery with the same key already has a run.")
        return DeliveryOutcome("accepted", admitted.run_id)

    async def _within(self, rate: RateLimit, run: Run, claim: Claim | None) -> Admitted:
        if claim and (duplicate := await promptly(self.admission.duplicate(run, claim))):
            return duplicate
        async with self.rates.place(run.task_id, rate, claim.key if claim else run.run_id):
            return await self.admission.admit(run, claim)
