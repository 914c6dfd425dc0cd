"""Writes to CAIPE's `conversations` and `messages`, which its UI owns."""

from datetime import datetime, timedelta

import structlog
from pymongo import IndexModel, UpdateOne
from pymongo.errors import OperationFailure

from app.definitions.tasks.models import Ack, Task
from app.definitions.tasks.triggers import TimedTrigger
from app.kit.clock import now
from app.kit.ids import chat_thread_id
from app.kit.storage.mongo import Database, Document, create_indexes
from app.outputs.chat.messages import Message, exchange, introduction
from app.runs.models import Run

log = structlog.get_logger()

SOURCE = "autonomous"
PRIVATE = {"is_public": False, "shared_with": [], "shared_with_teams": [], "share_link_enabled": False}


class ChatThreads:
    def __init__(self, database: Database, *, enabled: bool, system_email: str) -> None:
        self._conversations = database.collection("conversations")
        self._messages = database.collection("messages")
        self._enabled = enabled
        self._system_email = system_email

    async def prepare(self) -> None:
        if not self._enabled:
            return
        try:
            await create_indexes(self._conversations, IndexModel([("source", 1), ("updated_at", -1)]))
            await create_indexes(self._messages, IndexModel([("conversation_id", 1), ("message_id", 1)]))
        except OperationFailure as error:  # the UI may have made its own
            log.warning("chat_indexes_not_created", code=error.code)

    def thread_of(self, task: Task) -> str | None:
        return chat_thread_id(task.id) if self._enabled and isinstance(task.trigger, TimedTrigger) else None

    async def introduce(self, task: Task, ack: Ack) -> None:
        if self.thread_of(task):
            try:
                await self._publish(task, introduction(task, ack), {})
            except OperationFailure as error:
                log.warning("chat_not_published", task_id=task.id, code=error.code)

    def follows(self, run: Run, task: Task) -> bool:
        return bool(run.conversation.conversation_id and self.thread_of(task)) and run.state.status != "skipped"

    async def apply(self, run: Run, task: Task) -> None:
        await self._publish(task, exchange(run), {"execution_context_id": run.conversation.execution_context_id})

    async def unshare(self, task_id: str) -> None:
        """Before a hand-over: whom the last owner shared the thread with is no choice of the next one's."""
        await self._conversations.update_one({"_id": chat_thread_id(task_id)}, {"$set": {"sharing": PRIVATE}})

    async def move_thread(self, task: Task) -> None:
        """After a hand-over, whether or not the task is published now."""
        anothers = {"_id": chat_thread_id(task.id), "owner_id": {"$ne": task.owner_id or self._system_email}}
        if await self._conversations.find_one(anothers, ["_id"]):
            await self._conversations.update_one(anothers, self._thread_update(task, now(), {}))

    async def delete(self, task_id: str) -> None:
        """Whether or not publishing is on now."""
        threads = [
            chat_thread_id(task_id),
            *await self._conversations.distinct("_id", {"source": SOURCE, "task_id": task_id}),
        ]
        await self._messages.delete_many({"conversation_id": {"$in": threads}})
        await self._conversations.delete_many({"_id": {"$in": threads}})

    async def _publish(self, task: Task, messages: list[Message], extra: Document) -> None:
        moment = now()
        await self._conversations.update_one(
            {"_id": chat_thread_id(task.id)}, self._thread_update(task, moment, extra), upsert=True
        )
        # The UI orders messages by `created_at` alone, and MongoDB keeps milliseconds.
        writes = [
            self._message_upsert(task, each, moment + timedelta(milliseconds=index))
            for index, each in enumerate(messages)
        ]
        await self._messages.bulk_write(writes)

    def _thread_update(self, task: Task, moment: datetime, extra: Document) -> Document:
        """An update and not a replacement, since users pin, share and archive these."""
        owner = task.owner_id or self._system_email
        agents = [{"type": "agent", "id": task.dynamic_agent_id}] if task.dynamic_agent_id else []
        current = {
            "title": f"[Autonomous] {task.name}",
            "source": SOURCE,
            "task_id": task.id,
            "agent_id": task.dynamic_agent_id,
            "owner_id": owner,  # follows the task to a new owner, whose results the last one must not see
            "participants": [{"type": "user", "id": owner}, *agents],
            "metadata": {"agent_version": "autonomous-agents", "model_used": SOURCE, "task_name": task.name},
            "updated_at": moment,
        }
        initial = {
            "created_at": moment,
            "tags": [SOURCE, task.id],
            "sharing": PRIVATE,
            "is_archived": False,
            "is_pinned": False,
        }
        return {"$set": current | extra, "$setOnInsert": initial}

    def _message_upsert(self, task: Task, message: Message, moment: datetime) -> UpdateOne:
        metadata = {
            "kind": message.kind,
            "source": SOURCE,
            "is_final": True,
            "task_id": task.id,
            "task_name": task.name,
        }
        current = {
            "role": message.role,
            "content": message.content,
            "updated_at": moment,
            "metadata": metadata | message.metadata,
        }
        return UpdateOne(
            {"conversation_id": chat_thread_id(task.id), "message_id": message.message_id},
            {"$set": current, "$setOnInsert": {"created_at": moment, "owner_id": self._system_email}},
            upsert=True,
        )
