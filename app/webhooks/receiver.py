"""What happens to a webhook request: it is verified, offered to the gateway, and answered in its sender's dialect."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from fastapi import Response

from app.errors import Refusal
from app.runs.models import Context, Run
from app.triggers.gateway import Gateway
from app.triggers.outcomes import Outcome
from app.web.bodies import too_large
from app.webhooks.credentials import Credentials
from app.webhooks.delivery import Delivery
from app.webhooks.dialects import dialect_of
from app.webhooks.hooks import Hook
from app.webhooks.provider import Header
from app.webhooks.receipts import Ignored, reply

PING = "A ping or a handshake starts no run."


@dataclass(frozen=True)
class Receiver:
    credentials: Credentials
    gateway: Gateway
    largest_body: int

    async def receive(self, hook: Hook, read: Callable[[int], Awaitable[Delivery]]) -> Response:
        """`read` gives the request, unless its body has more than so many bytes."""
        dialect = dialect_of(hook.provider.name)
        try:
            delivery = await read(min(self.largest_body, dialect.largest_body))
            dialect.check_unverified(delivery)
            digest = await self.credentials.verify(hook, delivery)
        except Refusal as refusal:
            self.gateway.log.count(hook.task.id, str(refusal))
            return dialect.refusal(refusal)
        if greeting := _greeting(hook, delivery):
            self.gateway.log.count(hook.task.id, PING, "filtered")
            return reply(greeting)
        key = hook.provider.identify(delivery, digest, hook.trigger.dedup_header)
        claim = key.claim(hook.task.id, delivery.payload.body) if key else None
        context = _context(hook, delivery)
        outcome = await self.gateway.offer(hook.task, context, claim, delivery, default_rate=dialect.default_rate)
        if outcome.refusal:
            return dialect.refusal(outcome.refusal)
        return dialect.receipt(hook.task.id, outcome, delivery, key)

    async def rehearse(self, hook: Hook, delivery: Delivery) -> Run | Outcome:
        """As `Gateway.rehearse`, for a request that is taken to be verified."""
        dialect = dialect_of(hook.provider.name)
        if len(delivery.payload.body) > (limit := min(self.largest_body, dialect.largest_body)):
            return Outcome.refused(too_large(limit))
        if _greeting(hook, delivery):
            return Outcome("filtered", reason=PING)
        return await self.gateway.rehearse(hook.task, _context(hook, delivery), delivery)


def _greeting(hook: Hook, delivery: Delivery) -> Ignored | dict[str, str] | None:
    """The reply to a request that only tries the URL."""
    if hook.provider.is_ping(delivery):
        return Ignored(reason=f"{hook.provider.name}_ping", task_id=hook.task.id)
    return hook.provider.handshake(delivery)


def _context(hook: Hook, delivery: Delivery) -> Context:
    """It keeps the headers that say what the delivery is, and those that a replay has to filter on."""
    provider, trigger, payload = hook.provider, hook.trigger, delivery.payload
    names = [place.name for place in (*provider.event_in, *provider.id_in) if isinstance(place, Header)]
    names += [each.field for each in (trigger.filter.conditions if trigger.filter else ()) if each.source == "header"]
    return Context(
        body=payload.body,
        content_type=payload.content_type,
        source=provider.name,
        event=provider.event(delivery),
        headers=delivery.kept_headers([*names, trigger.dedup_header or "", "User-Agent"]),
    )
