"""Finding the task that a public URL names, without telling a stranger why there is none."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cachetools import LRUCache

from app.definitions.tasks.documents import UnreadableTask
from app.definitions.tasks.models import Task
from app.definitions.tasks.store import TaskStore
from app.definitions.tasks.triggers import SealedWebhookTrigger
from app.kit.bodies import too_large
from app.kit.errors import NotFound, Unavailable
from app.kit.storage.mongo import promptly
from app.runs.models import RawDelivery
from app.senders.delivery import Delivery
from app.senders.provider import Header, Provider
from app.triggers.deliveries.log import DeliveryLog
from app.triggers.deliveries.models import DISABLED
from app.triggers.webhooks.dialects import DIALECTS, Dialect, Ignored

PING = "A ping or a handshake starts no run."
NO_ENDPOINT = "There is no enabled webhook task with this id."
CACHED_ENDPOINTS = 4096


@dataclass(frozen=True)
class Endpoint:
    """A webhook task, with all that says how its deliveries are read and answered."""

    task: Task
    trigger: SealedWebhookTrigger
    provider: Provider
    dialect: Dialect
    largest_body: int

    def check_size(self, delivery: Delivery) -> None:
        if len(delivery.payload.body) > self.largest_body:
            raise too_large(self.largest_body)

    def ping_reply(self, delivery: Delivery) -> Ignored | dict[str, str] | None:
        """The reply to a request that only tries the URL."""
        if self.provider.is_ping(delivery):
            return Ignored(reason=f"{self.provider.name}_ping", task_id=self.task.id)
        return self.provider.handshake(delivery)

    def to_keep(self, delivery: Delivery) -> RawDelivery:
        """The body, the headers that say what the delivery is, and those that a replay has to filter on."""
        provider, trigger = self.provider, self.trigger
        names = [place.name for place in (*provider.event_in, *provider.id_in) if isinstance(place, Header)]
        if trigger.filter:
            names += [each.field for each in trigger.filter.conditions if each.source == "header"]
        return RawDelivery(
            body=delivery.payload.body,
            content_type=delivery.payload.content_type,
            source=provider.name,
            event=provider.event(delivery),
            headers=delivery.kept_headers([*names, trigger.dedup_header or "", "User-Agent"]),
        )


@dataclass(frozen=True)
class Endpoints:
    tasks: TaskStore
    providers: Mapping[str, Provider]
    log: DeliveryLog
    largest_body: int
    _cache: LRUCache[str, Endpoint] = field(default_factory=lambda: LRUCache(CACHED_ENDPOINTS), init=False)

    async def get(self, task_id: str) -> Endpoint:
        if not (endpoint := self.of(*await self.webhook_task(task_id))):
            self.log.count(task_id, "The trigger's provider was not among ENABLED_WEBHOOK_PROVIDERS.")
            raise NotFound(NO_ENDPOINT)
        self._cache[task_id] = endpoint
        return endpoint

    def cached(self, task_id: str) -> Endpoint | None:
        """What `get` last gave. It needs no MongoDB, and may be out of date."""
        return self._cache.get(task_id)

    def of(self, task: Task, trigger: SealedWebhookTrigger) -> Endpoint | None:
        """None if the trigger's provider is not enabled."""
        if not (provider := self.providers.get(trigger.provider)):
            return None
        dialect = DIALECTS.get(provider.name, Dialect())
        return Endpoint(task, trigger, provider, dialect, min(self.largest_body, dialect.largest_body))

    async def webhook_task(self, task_id: str) -> tuple[Task, SealedWebhookTrigger]:
        task = await self.task(task_id)
        if task and task.enabled and task.trigger.type != "webhook":  # it may just have become one
            task = await self.task(task_id, fresh=True)
        if not (task and isinstance(task.trigger, SealedWebhookTrigger)):
            raise NotFound(NO_ENDPOINT)
        if not task.enabled:
            self.log.count(task.id, DISABLED)
            raise NotFound(NO_ENDPOINT)
        return task, task.trigger

    async def task(self, task_id: str, *, fresh: bool = False) -> Task | None:
        try:
            return await promptly(self.tasks.find(task_id) if fresh else self.tasks.recent(task_id))
        except UnreadableTask:  # a 404 would make senders give up, and the details are not for strangers
            raise Unavailable("The task cannot take deliveries for now. Try again later.") from None
