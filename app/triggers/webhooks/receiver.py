"""A webhook request is verified, submitted to the pipeline, and answered in its sender's dialect."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from fastapi import Response

from app.definitions.tasks.models import Task
from app.kit.errors import Refusal, Unavailable
from app.kit.storage.mongo import OUTAGE
from app.senders.delivery import Delivery, ReadDelivery
from app.triggers.deliveries.backlog import Backlog
from app.triggers.deliveries.log import DeliveryLog
from app.triggers.deliveries.pipeline import DeliveryPipeline, Submission
from app.triggers.webhooks.buffer import BufferedDelivery, DeliveryBuffer
from app.triggers.webhooks.credentials import Credentials
from app.triggers.webhooks.dialects import reply
from app.triggers.webhooks.endpoints import PING, Endpoint, Endpoints


@dataclass(frozen=True)
class _Verified:
    task: Task  # as it was then; after an edit, the delivery must be verified again
    digest: str | None


@dataclass(frozen=True)
class Receiver:
    endpoints: Endpoints
    credentials: Credentials
    buffer: DeliveryBuffer
    pipeline: DeliveryPipeline
    backlog: Backlog
    log: DeliveryLog

    async def receive(self, task_id: str, read: ReadDelivery) -> Response:
        try:
            delivery = await read(self.endpoints.largest_body)  # first: the sender may be gone when MongoDB answers
        except Refusal as refusal:
            return self._refuse(await self.endpoints.get(task_id), refusal)
        # Verified against the cached task, without MongoDB: a full buffer drops unverified deliveries first.
        verified = None
        if cached := self.endpoints.cached(task_id):
            with suppress(Refusal):
                verified = await self._verify(cached, delivery)
        store = partial(self._store, delivery, verified)
        return await self.buffer.serve(task_id, delivery, store, verified=verified is not None)

    async def _store(self, delivery: Delivery, verified: _Verified | None, buffered: BufferedDelivery) -> Response:
        endpoint = await buffered.retry(partial(self._endpoint, buffered, verified), failures=(*OUTAGE, Unavailable))
        if not (verified and verified.task is endpoint.task):
            try:
                verified = await self._verify(endpoint, delivery)
            except Refusal as refusal:
                return self._refuse(endpoint, refusal)
            self.buffer.mark_verified(buffered)
        task, provider, dialect = endpoint.task, endpoint.provider, endpoint.dialect
        if pong := endpoint.ping_reply(delivery):
            self.log.count(task.id, PING, "filtered")
            return reply(pong)

        key = provider.identify(delivery, verified.digest, endpoint.trigger.dedup_header)
        if provider.may_repeat_unnoticed(delivery, key):
            buffered.end_with_request()
        claim = key.claim(task.id, delivery.payload.body) if key else None
        submission = Submission(endpoint.to_keep(delivery), claim, delivery, dialect.default_rate)
        submit = self.backlog.submit if dialect.uses_backlog else self.pipeline.submit
        outcome = await buffered.retry(lambda: submit(task, replace(submission, repeated=buffered.stalled)))
        return dialect.answer(task.id, outcome, delivery, key)

    async def _endpoint(self, buffered: BufferedDelivery, verified: _Verified | None) -> Endpoint:
        """With its secret decrypted. Each try reads the task again, since an edit may be what mends it."""
        try:
            endpoint = await self.endpoints.get(buffered.task_id)
            if not (verified and verified.task is endpoint.task):
                await self.credentials.fetch_secret(endpoint)
        except Unavailable as refusal:
            if not buffered.delayed.done():
                self.log.count(buffered.task_id, str(refusal))
            raise
        return endpoint

    async def _verify(self, endpoint: Endpoint, delivery: Delivery) -> _Verified:
        endpoint.check_size(delivery)
        endpoint.dialect.check_unverified(delivery)
        return _Verified(endpoint.task, await self.credentials.verify(endpoint, delivery))

    def _refuse(self, endpoint: Endpoint, refusal: Refusal) -> Response:
        self.log.count(endpoint.task.id, str(refusal))
        return endpoint.dialect.refusal(refusal)
