"""Whether a trigger wants a delivery, and what it takes from it. Nothing here has a side effect."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from app.definitions.tasks.models import Task
from app.definitions.tasks.triggers import InboundTrigger, WebhookTrigger
from app.kit.errors import BadRequest
from app.senders.delivery import Delivery, can_keep_header
from app.senders.provider import Provider
from app.triggers.rules.mappings import mapped_inputs
from app.triggers.rules.messages import RuleSet, SandboxReply, SandboxRequest
from app.triggers.rules.sandbox import Sandbox

CONCURRENCY_KEY = "concurrency.key"


@dataclass(frozen=True)
class Match:
    inputs: dict[str, Any]
    keys: Mapping[str, str] = field(default_factory=dict)  # the debounce and concurrency keys, each as JSON


@dataclass(frozen=True)
class Mismatch:
    reason: str


@dataclass(frozen=True)
class TriggerRules:
    sandbox: Sandbox
    providers: Mapping[str, Provider]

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
        rules = _rule_set(task)
        if not rules or (stored and rules == _rule_set(stored)):
            return
        if fault := (await self.sandbox.evaluate(task.workspace, task.id, SandboxRequest(rules))).fault:
            raise BadRequest(fault)

    async def apply(self, task: Task, delivery: Delivery) -> Match | Mismatch:
        """The provider's rules, the filter, the schema, the expressions and the mappings, until one stops it.

        Raises `BadRequest` if one rejects the delivery, and `OverCapacity` if the sandbox is busy.
        """
        trigger, payload = task.trigger, delivery.payload
        assert isinstance(trigger, InboundTrigger)
        try:
            if isinstance(trigger, WebhookTrigger) and (reason := self._why_filtered(trigger, delivery)):
                return Mismatch(reason)
            reply = SandboxReply()
            if rules := _rule_set(task):
                request = SandboxRequest(rules, payload.body, payload.content_type)
                reply = await self.sandbox.evaluate(task.workspace, task.id, request)
            if reply.fault:
                raise BadRequest(reply.fault)
            if reply.mismatch:
                return Mismatch(payload.json_fault or reply.mismatch)
            inputs = mapped_inputs(trigger.input_mappings, trigger.required_inputs, payload)
        except BadRequest as refusal:
            raise BadRequest(payload.json_fault or str(refusal)) from None
        return Match(task.inputs | inputs, reply.values)

    def _why_filtered(self, trigger: WebhookTrigger, delivery: Delivery) -> str | None:
        if provider := self.providers.get(trigger.provider):
            provider.check_content(delivery)
            fields = [condition.field for condition in trigger.filter.conditions] if trigger.filter else []
            if provider.is_echo(delivery, fields):
                return "It is the app's own message."
        return trigger.filter.mismatch(delivery) if trigger.filter else None


def for_stored_delivery(task: Task) -> Task:
    """The task without its filter's conditions on headers that are never stored."""
    trigger = task.trigger
    if not (isinstance(trigger, WebhookTrigger) and trigger.filter):
        return task
    conditions = [each for each in trigger.filter.conditions if each.source != "header" or can_keep_header(each.field)]
    narrowed = trigger.filter.model_copy(update={"conditions": conditions})
    return task.model_copy(update={"trigger": trigger.model_copy(update={"filter": narrowed})})


def _rule_set(task: Task) -> RuleSet:
    trigger = task.trigger
    if not isinstance(trigger, InboundTrigger):
        return RuleSet()
    schema = json.dumps(trigger.payload_schema) if trigger.payload_schema else None
    concurrency = {CONCURRENCY_KEY: task.concurrency.key} if task.concurrency else {}
    return RuleSet(schema, trigger.condition, trigger.expressions() | concurrency)
