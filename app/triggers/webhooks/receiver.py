"""What happens to a webhook request: it is verified, offered to the gateway, and answered in its sender's dialect."""

import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from fastapi import Response

from app.kit.bodies import too_large
from app.kit.errors import Refusal, Unavailable
from app.kit.storage.mongo import OUTAGE
from app.runs.models import RawDelivery, Run
from app.senders.delivery import Delivery
from app.senders.provider import Header
from app.triggers.deliveries.outcomes import DeliveryOutcome
from app.triggers.deliveries.pipeline import DeliveryPipeline
from app.triggers.webhooks.buffer import BufferedDelivery, DeliveryBuffer
from app.triggers.webhooks.credentials import Credentials
from app.triggers.webhooks.dialects.registry import dialect_of
from app.triggers.webhooks.endpoints import Endpoint, Endpoints
from app.triggers.webhooks.receipts import Ignored, reply

PING = "A ping or a handshake starts no run."


@dataclass(frozen=True)
class _Verified:
    hook: Endpoint
    digest: str | None

    def holds_for(self, hook: Endpoint) -> bool:
        return hook.task is self.hook.task


class Receiver:
    def __init__(self, credentials: Credentials, gateway: DeliveryPipeline, largest_body: int) -> None:
        self.gateway = gateway
        self.buffer = DeliveryBuffer(record_loss=gateway.log.count)
        self._credentials = credentials
        self._largest_body = largest_body

    async def receive(self, hooks: Endpoints, task_id: str, read: Callable[[int], Awaitable[Delivery]]) -> Response:
        """`read` gives the request, unless its body has more than so many bytes."""
        try:
            delivery = await read(self._largest_body)  # first, since the sender may be gone when MongoDB answers
        except Refusal as refusal:
            return self._turn_away(await hooks.hook(task_id), refusal)
        # The task as it was last read can be out of date, so it only decides who keeps a place in the buffer.
        early = None
        if last_read := hooks.last_read(task_id):
            with suppress(Refusal):
                early = await self._verify(last_read, delivery)
        store = partial(self._store, hooks, delivery, early)
        return await self.buffer.serve(task_id, delivery, store, verified=early is not None)

    async def rehearse(self, hook: Endpoint, delivery: Delivery) -> Run | DeliveryOutcome:
        """As `Gateway.rehearse`, for a request that is taken to be verified."""
        if refusal := self._too_large(hook, delivery):
            return DeliveryOutcome.refused(refusal)
        if _greeting(hook, delivery):
            return DeliveryOutcome("filtered", reason=PING)
        return await self.gateway.rehearse(hook.task, _context(hook, delivery), delivery)

    async def aclose(self) -> None:
        await self.buffer.aclose()

    async def _store(
        self, hooks: Endpoints, delivery: Delivery, verified: _Verified | None, entry: BufferedDelivery
    ) -> Response:
        hook = await entry.retry(partial(self._hook, hooks, entry, verified), failures=(*OUTAGE, Unavailable))
        if not (verified and verified.holds_for(hook)):
            try:
                verified = await self._verify(hook, delivery)
            except Refusal as refusal:
                return self._turn_away(hook, refusal)
            self.buffer.mark_verified(entry)
        if greeting := _greeting(hook, delivery):
            self.gateway.log.count(hook.task.id, PING, "filtered")
            return reply(greeting)
        return await self._offer(verified, delivery, entry)

    async def _hook(self, hooks: Endpoints, entry: BufferedDelivery, verified: _Verified | None) -> Endpoint:
        """With its secret at hand. Each try reads the task again, since an edit may be what mends it."""
        try:
            hook = await hooks.hook(entry.task_id)
            if not (verified and verified.holds_for(hook)):
                await self._credentials.fetch_secret(hook)
        except Unavailable as refusal:
            if not entry.delayed.done():
                self.gateway.log.count(entry.task_id, str(refusal))
            raise
        return hook

    async def _offer(self, verified: _Verified, delivery: Delivery, entry: BufferedDelivery) -> Response:
        hook, dialect = verified.hook, dialect_of(verified.hook.provider.name)
        key = hook.provider.identify(delivery, verified.digest, hook.trigger.dedup_header)
        if hook.provider.may_repeat_unnoticed(delivery, key):
            entry.end_with_request()
        claim = key.claim(hook.task.id, delivery.payload.body) if key else None
        offer = partial(self.gateway.offer, hook.task, _context(hook, delivery), claim, delivery)
        outcome = await entry.retry(partial(offer, default_rate=dialect.default_rate, run_id=str(uuid.uuid4())))
        if outcome.refusal:
            return dialect.logged_refusal(hook.task.id, outcome.refusal)
        return dialect.receipt(hook.task.id, outcome, delivery, key)

    async def _verify(self, hook: Endpoint, delivery: Delivery) -> _Verified:
        if refusal := self._too_large(hook, delivery):
            raise refusal
        dialect_of(hook.provider.name).check_unverified(delivery)
        return _Verified(hook, await self._credentials.verify(hook, delivery))

    def _too_large(self, hook: Endpoint, delivery: Delivery) -> Refusal | None:
        limit = min(self._largest_body, dialect_of(hook.provider.name).largest_body)
        return too_large(limit) if len(delivery.payload.body) > limit else None

    def _turn_away(self, hook: Endpoint, refusal: Refusal) -> Response:
        self.gateway.log.count(hook.task.id, str(refusal))
        return dialect_of(hook.provider.name).refusal(refusal)


def _greeting(hook: Endpoint, delivery: Delivery) -> Ignored | dict[str, str] | None:
    """The reply to a request that only tries the URL."""
    if hook.provider.is_ping(delivery):
        return Ignored(reason=f"{hook.provider.name}_ping", task_id=hook.task.id)
    return hook.provider.handshake(delivery)


def _context(hook: Endpoint, delivery: Delivery) -> RawDelivery:
    """It keeps the headers that say what the delivery is, and those that a replay has to filter on."""
    provider, trigger, payload = hook.provider, hook.trigger, delivery.payload
    names = [place.name for place in (*provider.event_in, *provider.id_in) if isinstance(place, Header)]
    names += [each.field for each in (trigger.filter.conditions if trigger.filter else ()) if each.source == "header"]
    return RawDelivery(
        body=payload.body,
        content_type=payload.content_type,
        source=provider.name,
        event=provider.event(delivery),
        headers=delivery.kept_headers([*names, trigger.dedup_header or "", "User-Agent"]),
    )
