"""The one path from a verified delivery to a run: the trigger's rules, its rate limit, admission, and the log."""

import uuid
from dataclasses import dataclass, field
from typing import Any

from app.definitions.tasks.models import Task
from app.definitions.tasks.triggers import DEBOUNCE_KEY, EventTrigger, InboundTrigger, RateLimit
from app.kit.clock import now
from app.kit.errors import BadRequest, OverCapacity
from app.kit.storage.mongo import promptly
from app.runs.admission.admission import Admission, Admitted
from app.runs.drafts import NO_KEY, draft, partition_of
from app.runs.machine.debounce import debounced
from app.runs.models import RawDelivery, Run
from app.senders.delivery import Claim, Delivery
from app.senders.payload import Payload
from app.triggers.deliveries.log import DeliveryLog
from app.triggers.deliveries.models import DeliveryOutcome
from app.triggers.deliveries.rate_limits import RateLimiter
from app.triggers.rules.trigger_rules import CONCURRENCY_KEY, Mismatch, TriggerRules


@dataclass(frozen=True)
class Submission:
    """A verified delivery, whichever way it came."""

    raw: RawDelivery
    claim: Claim | None = None
    request: Delivery | None = None  # for a filter to read the headers that `raw` does not keep
    default_rate: RateLimit | None = None
    run_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    repeated: bool = False  # it may have been submitted before, so a run with its id is no duplicate


@dataclass(frozen=True)
class DeliveryPipeline:
    """Only an outage raises. Any other reason why a delivery has no run is in its outcome."""

    rules: TriggerRules
    rate_limiter: RateLimiter
    admission: Admission
    log: DeliveryLog

    async def submit(self, task: Task, submission: Submission) -> DeliveryOutcome:
        outcome = await self.process(task, submission)
        await self.log.record(task.id, outcome, submission.raw, submission.claim)
        return outcome

    async def process(self, task: Task, submission: Submission, *, blocked: bool = False) -> DeliveryOutcome:
        """`submit` without the log. `blocked` means that earlier deliveries are still waiting for room."""
        assert isinstance(task.trigger, InboundTrigger)
        run = await self.draft(task, submission, debounce=True)
        if isinstance(run, DeliveryOutcome):
            return run
        rate = task.trigger.rate_limit or submission.default_rate
        return await self.admit(run, submission, rate, blocked=blocked)

    async def draft(
        self, task: Task, submission: Submission, *, debounce: bool = False, **fields: Any
    ) -> Run | DeliveryOutcome:
        """The run that the delivery would become, or what stops it. It stores nothing."""
        trigger, raw = task.trigger, submission.raw
        assert isinstance(trigger, InboundTrigger)
        if isinstance(trigger, EventTrigger) and raw.event != trigger.event_type:
            return DeliveryOutcome("filtered", reason=f"The trigger listens for {trigger.event_type} only.")
        delivery = submission.request or Delivery(raw.headers, Payload(raw.body, raw.content_type))
        try:
            match = await self.rules.apply(task, delivery)
        except (BadRequest, OverCapacity) as refusal:
            return DeliveryOutcome.refused(refusal)
        if isinstance(match, Mismatch):
            return DeliveryOutcome("filtered", reason=match.reason)
        run = draft(
            task,
            "event" if isinstance(trigger, EventTrigger) else "webhook",
            submission.run_id,
            partition=partition_of(task, match.keys.get(CONCURRENCY_KEY, NO_KEY)),
            delivery=raw,
            received_at=now(),
            inputs=match.inputs,
            metered_bytes=len(raw.body),
            **fields,
        )
        if debounce and trigger.debounce:
            return debounced(run, trigger.debounce, match.keys.get(DEBOUNCE_KEY, NO_KEY))
        return run

    async def admit(
        self, run: Run, submission: Submission, rate: RateLimit | None = None, *, blocked: bool = False
    ) -> DeliveryOutcome:
        try:
            admitted = await self._admit(run, submission.claim, rate, blocked)
        except OverCapacity as refusal:
            return DeliveryOutcome.refused(refusal)
        if admitted.duplicate and not (submission.repeated and admitted.run_id == submission.run_id):
            return DeliveryOutcome("duplicate", admitted.run_id, "A delivery with the same key already has a run.")
        return DeliveryOutcome("accepted", admitted.run_id)

    async def _admit(self, run: Run, claim: Claim | None, rate: RateLimit | None, blocked: bool) -> Admitted:
        if claim and (rate or blocked) and (duplicate := await promptly(self.admission.duplicate(run, claim))):
            return duplicate  # it needs no room
        if blocked:
            raise OverCapacity("Earlier deliveries are still waiting for room.")
        if rate is None:
            return await self.admission.admit(run, claim)
        async with self.rate_limiter.permit(run.task_id, rate, claim.key if claim else run.run_id):
            return await self.admission.admit(run, claim)
