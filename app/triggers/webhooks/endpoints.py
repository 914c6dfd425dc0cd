"""Finding the task that a public URL names, without telling a stranger why there is none."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cachetools import LRUCache

from app.definitions.tasks.documents import UnreadableTask
from app.definitions.tasks.models import Task
from app.definitions.tasks.store import TaskStore
from app.definitions.tasks.triggers import SealedWebhookTrigger
from app.kit.errors import NotFound, Unavailable
from app.kit.storage.mongo import promptly
from app.senders.provider import Provider
from app.triggers.deliveries.log import DeliveryLog

REMEMBERED_HOOKS = 4096


@dataclass(frozen=True)
class Endpoint:
    task: Task
    trigger: SealedWebhookTrigger
    provider: Provider


def no_such_hook() -> NotFound:
    return NotFound("There is no enabled webhook task with this id.")


@dataclass(frozen=True)
class Endpoints:
    tasks: TaskStore
    providers: Mapping[str, Provider]
    log: DeliveryLog
    _last_read: LRUCache[str, Endpoint] = field(default_factory=lambda: LRUCache(REMEMBERED_HOOKS), init=False)

    def last_read(self, task_id: str) -> Endpoint | None:
        """It needs no MongoDB, and may be out of date."""
        return self._last_read.get(task_id)

    async def enabled_task(self, task_id: str) -> Task | None:
        task = await self._task(task_id)
        return task if task and task.enabled else None

    async def webhook_task(self, task_id: str) -> tuple[Task, SealedWebhookTrigger]:
        task = await self._task(task_id)
        if task and task.enabled and task.trigger.type != "webhook":  # it may just have become one
            task = await self._task(task_id, fresh=True)
        if not (task and isinstance(task.trigger, SealedWebhookTrigger)):
            raise no_such_hook()
        if not task.enabled:
            self.log.count(task.id, "The task was disabled.")
            raise no_such_hook()
        return task, task.trigger

    async def hook(self, task_id: str) -> Endpoint:
        task, trigger = await self.webhook_task(task_id)
        if trigger.provider not in self.providers:
            self.log.count(task.id, "The trigger's provider was not among ENABLED_WEBHOOK_PROVIDERS.")
            raise no_such_hook()
        hook = self._last_read[task_id] = Endpoint(task, trigger, self.providers[trigger.provider])
        return hook

    async def _task(self, task_id: str, *, fresh: bool = False) -> Task | None:
        try:
            return await promptly(self.tasks.find(task_id) if fresh else self.tasks.recent(task_id))
        except UnreadableTask:  # a 404 would make senders give up, and the details are not for strangers
            raise Unavailable("The task cannot take deliveries for now. Try again later.") from None
