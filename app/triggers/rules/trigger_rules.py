"""Whether a trigger wants a delivery, and what it takes from it. Nothing here has a side effect."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from app.definitions.tasks.models import Task
from app.definitions.tasks.triggers import InboundTrigger, WebhookTrigger
from app.expressions.messages import RuleSet, RulesRequest, SandboxReply
from app.expressions.sandbox import Sandbox
from app.kit.errors import BadRequest
from app.kit.fields import LARGEST_OBJECT_BYTES, storable
from app.senders.delivery import Delivery, can_keep_header
from app.senders.payload import Payload
from app.senders.provider import Provider
from app.triggers.rules.loop_guard import LoopGuard

CONCURRENCY_KEY = "concurrency.key"
DEEPEST_VALUE = 32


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
    loop_guard: LoopGuard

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
        if fault := (await self.sandbox.evaluate(task.workspace, task.id, RulesRequest(rules))).fault:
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
                request = RulesRequest(rules, payload.body, payload.content_type)
                reply = await self.sandbox.evaluate(task.workspace, task.id, request)
            if reply.fault:
                raise BadRequest(reply.fault)
            if reply.mismatch:
                return Mismatch(payload.json_fault or reply.mismatch)
            inputs = _mapped_inputs(trigger, payload)
        except BadRequest as refusal:
            raise BadRequest(payload.json_fault or str(refusal)) from None
        return Match(task.inputs | inputs, reply.values)

    def _why_filtered(self, trigger: WebhookTrigger, delivery: Delivery) -> str | None:
        if provider := self.providers.get(trigger.provider):
            provider.check_content(delivery)
            if reason := self.loop_guard.why_filtered(trigger, provider, delivery):
                return reason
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


def _mapped_inputs(trigger: InboundTrigger, payload: Payload) -> dict[str, Any]:
    """A field that is absent or null gives no input."""
    inputs: dict[str, Any] = {}
    for name, path in trigger.input_mappings.items():
        value = _at(payload.data, path)
        if value is None:
            if name in trigger.required_inputs:
                raise BadRequest(f"The required input {name} has no value: the body has no {path}.")
            continue
        try:
            inputs = storable(inputs | {name: value if _fits(value, DEEPEST_VALUE) else _as_text(value)})
        except (ValueError, RecursionError):
            raise BadRequest(f"The input {name} is too large: inputs can be {LARGEST_OBJECT_BYTES} bytes.") from None
    return inputs


def _at(value: object, path: str) -> object:
    for key in path.split("."):
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            return None
    return value


def _fits(value: object, depth: int) -> bool:
    """Whether MongoDB, and then the API's JSON, would give the value back unchanged."""
    match value:
        case dict():
            keys_fit = all(_fits(key, 0) and "\0" not in key and not key.startswith("$") for key in value)
            return keys_fit and _fits(list(value.values()), depth)
        case list():
            return depth > 0 and all(_fits(item, depth - 1) for item in value)
        case str():
            return _as_text(value) == value
        case int():
            return -(2**63) <= value < 2**63
        case float():
            return math.isfinite(value)
    return value is None


def _as_text(value: object) -> str:
    text = str(value) if isinstance(value, str | Decimal) else json.dumps(value, default=str, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode()
