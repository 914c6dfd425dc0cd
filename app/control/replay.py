"""Submitting a logged delivery again, to the task as it is now."""

import uuid
from dataclasses import dataclass

from app.control.audit import AuditTrail
from app.definitions.tasks.models import Task
from app.definitions.tasks.triggers import InboundTrigger
from app.kit.errors import Conflict, Refusal
from app.kit.etags import Precondition
from app.kit.idempotency import KeyedRequest
from app.kit.identity.caller import Caller
from app.triggers.deliveries.history import DeliveryHistory
from app.triggers.deliveries.models import DeliveryOutcome
from app.triggers.deliveries.pipeline import DeliveryPipeline, Submission
from app.triggers.rules.trigger_rules import for_stored_delivery


@dataclass(frozen=True)
class Replayer:
    """The rate limit is for senders, so it does not hold an owner back. The limits on pending work do."""

    history: DeliveryHistory
    pipeline: DeliveryPipeline
    audit: AuditTrail

    async def replay(
        self, task: Task, delivery_id: str, caller: Caller, request: KeyedRequest | None, expected: Precondition
    ) -> DeliveryOutcome:
        run_id = request.id_for(delivery_id) if request else None
        if run_id and await self.history.has_run(run_id):  # whatever has become of the task since
            return DeliveryOutcome("accepted", run_id)
        _require_listening(task, expected)
        stored = await self.history.get(task.id, delivery_id)
        if stored.raw is None:
            gone = "has expired" if stored.summary.outcome in ("accepted", "duplicate") else "was never kept"
            raise Conflict(f"The delivery's body {gone}, so only its sender can send it again.")
        submission = Submission(stored.raw, stored.claim, run_id=run_id or str(uuid.uuid4()), repeated=bool(run_id))
        run = await self.pipeline.draft(
            for_stored_delivery(task), submission, requested_by=caller.email, replay_of=delivery_id
        )
        if isinstance(run, DeliveryOutcome):
            return run
        ids = {"task_id": task.id, "delivery_id": delivery_id, "run_id": run.run_id}
        async with self.audit.recording(caller, "replay_delivery", [task.owner_id], run.run_id, **ids) as entry:
            outcome = await self.pipeline.admit(run, submission)
            entry.confirmed = outcome.kind == "accepted"
        return outcome

    async def replay_all(
        self, task: Task, delivery_ids: list[str], caller: Caller, request: KeyedRequest | None, expected: Precondition
    ) -> dict[str, DeliveryOutcome]:
        """In the order in which they came. One that cannot be replayed does not stop the others."""
        if not (request and request.answered):
            _require_listening(task, expected)
        outcomes = {}
        for delivery_id in await self.history.oldest_first(task.id, delivery_ids):
            try:
                outcomes[delivery_id] = await self.replay(task, delivery_id, caller, request, expected)
            except Refusal as refusal:
                outcomes[delivery_id] = DeliveryOutcome.refused(refusal)
        return outcomes


def _require_listening(task: Task, expected: Precondition) -> None:
    expected.require(task.etag)
    if not (task.enabled and isinstance(task.trigger, InboundTrigger)):
        raise Conflict("Only an enabled webhook or event task can replay a delivery.")
