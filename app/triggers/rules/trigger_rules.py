"""Whether a trigger wants a delivery, and what it takes from it. Nothing here has a side effect."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from app.definitions.tasks.models import Task
from app.definitions.tasks.triggers import InboundTrigger, WebhookTrigger
from app.kit.errors import BadRequest, OverCapacity
from app.senders.delivery import Delivery
from app.triggers.deliveries.outcomes import DeliveryOutcome
from app.triggers.rules.mappings import mapped_inputs
from app.triggers.rules.messages import RuleSet, SandboxReply, SandboxRequest
from app.triggers.rules.sandbox import Sandbox
from app.triggers.webhooks.dialects.registry import dialect_of


@dataclass(frozen=True)
class Match:
    inputs: dict[str, Any]
    values: Mapping[str, str] = field(default_factory=dict)
    """What the debounce and concurrency keys gave, as JSON with sorted keys: `null` where it found nothing."""


@dataclass(frozen=True)
class TriggerRules:
    sandbox: Sandbox

    async def check(self, task: Task, stored: Task | None) -> None:
        """At save: refuses rules that could never work."""
        trigger = task.trigger
        if not isinstance(trigger, InboundTrigger):
            return
        if unmapped := [name for name in trigger.required_inputs if name not in trigger.input_mappings]:
            raise BadRequest(f"trigger.required_inputs: {unmapped[0]!r} is not in trigger.input_mappings.")
        if trigger.debounce and trigger.debounce.seconds >= (task.max_queue_seconds or math.inf):
            raise BadRequest(
                "trigger.debounce.seconds: must be below max_queue_seconds, or every run would be skipped."
            )
        rules = _rules(task)
        if not rules or (stored and rules == _rules(stored)):
            return
        if fault := (await self.sandbox.ask(task.workspace, task.id, SandboxRequest(rules))).fault:
            raise BadRequest(fault)

    async def screen(self, task: Task, delivery: Delivery) -> Match | DeliveryOutcome:
        """The dialect, the filter, the schema, the expressions and the mappings, until one stops it."""
        trigger, payload = task.trigger, delivery.payload
        assert isinstance(trigger, InboundTrigger)
        try:
            if isinstance(trigger, WebhookTrigger):
                dialect_of(trigger.provider).check_content(delivery)
                if trigger.filter and (mismatch := trigger.filter.mismatch(delivery)):
                    return DeliveryOutcome("filtered", reason=mismatch)
            answer = SandboxReply()
            if rules := _rules(task):
                question = SandboxRequest(rules, payload.body, payload.content_type)
                answer = await self.sandbox.ask(task.workspace, task.id, question)
            if answer.fault:
                raise BadRequest(answer.fault)
            if answer.mismatch:
                return DeliveryOutcome("filtered", reason=payload.json_fault or answer.mismatch)
            inputs = mapped_inputs(trigger.input_mappings, trigger.required_inputs, payload)
        except BadRequest as refusal:
            return DeliveryOutcome.refused(BadRequest(payload.json_fault) if payload.json_fault else refusal)
        except OverCapacity as refusal:
            return DeliveryOutcome.refused(refusal)
        return Match(task.inputs | inputs, answer.values)


def _rules(task: Task) -> RuleSet:
    trigger = task.trigger
    if not isinstance(trigger, InboundTrigger):
        return RuleSet()
    schema = json.dumps(trigger.payload_schema) if trigger.payload_schema else None
    lanes = {"concurrency.key": task.concurrency.key} if task.concurrency else {}
    return RuleSet(schema, trigger.condition, trigger.expressions() | lanes)
