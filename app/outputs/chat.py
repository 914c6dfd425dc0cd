"""Publishing scheduled tasks as threads in CAIPE's chat, whose UI owns `conversations` and `messages`."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

import structlog
from pymongo import IndexModel, UpdateOne
from pymongo.errors import OperationFailure

from app.definitions.tasks.models import Ack, Task
from app.definitions.tasks.triggers import CronTrigger, TimedTrigger
from app.kit.clock import now
from app.kit.ids import chat_thread_id
from app.kit.storage.mongo import Database, Document, create_indexes
from app.runs.models import Run, State

log = structlog.get_logger()

SOURCE = "autonomous"
PRIVATE = {"is_public": False, "shared_with": [], "shared_with_teams": [], "share_link_enabled": False}


@dataclass(frozen=True)
class _Message:
    message_id: str
    role: Literal["user", "assistant"]
    kind: str
    content: str
    metadata: Document


def _introduction(task: Task, ack: Ack) -> list[_Message]:
    facts = [f"Task: {task.name} ({task.id})", f"Trigger: {task.trigger.type}"]
    if isinstance(task.trigger, CronTrigger):
        facts.append(f"Schedule: `{task.trigger.schedule}` ({task.trigger.timezone})")
    intent = "\n".join([*facts, "", "Prompt:", task.prompt])
    check = f"Pre-flight: {ack.ack_status.upper()}.\n{ack.ack_detail}\n\n{ack.dry_run_summary}".rstrip()
    intent_id, check_id = f"task:{task.id}:creation_intent", f"task:{task.id}:preflight_ack:{ack.ack_at}"
    return [
        _Message(intent_id, "user", "creation_intent", intent, {"created_via": "form"}),
        _Message(check_id, "assistant", "preflight_ack", check, {"ack_payload": ack.model_dump()}),
    ]


def _exchange(run: Run) -> list[_Message]:
    about = {"run_id": run.run_id, "execution_context_id": run.conversation.execution_context_id}
    request = run.request_prompt or ""
    if run.conversation.parent_run_id:
        about["parent_run_id"] = run.conversation.parent_run_id
        transport = run.conversation.follow_up_transport or "follow-up"
        request = f"{transport[0].upper()}{transport[1:]} Follow-up: {run.conversation.follow_up_text}"
    if run.state is State.SUCCESS:
        kind, response = "run_response", run.response.response_full or ""
    else:
        kind, response = "run_error", f"Run failed: {run.error}"
    return [
        _Message(f"run:{run.run_id}:request", "user", "run_request", request, about),
        _Message(f"run:{run.run_id}:response", "assistant", kind, response, about | {"run_status": run.state.status}),
    ]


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
                await self._publish(task, _introduction(task, ack), {})
            except OperationFailure as error:
                log.warning("chat_not_published", task_id=task.id, code=error.code)

    def follows(self, run: Run, task: Task) -> bool:
        return bool(run.conversation.conversation_id and self.thread_of(task)) and run.state.status != "skipped"

    async def apply(self, run: Run, task: Task) -> None:
        await self._publish(task, _exchange(run), {"execution_context_id": run.conversation.execution_context_id})

    async def unshare(self, task_id: str) -> None:
        """Before a hand-over: whom the last owner shared the thread with is no choice of the next one's."""
        await self._conversations.update_one({"_id": chat_thread_id(task_id)}, {"$set": {"sharing": PRIVATE}})

    async def has_other_owner(self, task: Task) -> bool:
        """Whether the task has a thread that is not its owner's."""
        return await self._conversations.find_one(self._with_other_owner(task), ["_id"]) is not None

    async def move_thread(self, task: Task) -> None:
        """After a hand-over, whether or not the task is published now."""
        if await self.has_other_owner(task):
            if task.team:  # any member's edit can take it over, with no hand-over before
                await self.unshare(task.id)
            await self._conversations.update_one(self._with_other_owner(task), self._thread_update(task, now(), {}))

    async def delete(self, task_id: str, until: datetime) -> None:
        """Whether or not publishing is on now."""
        threads = [
            chat_thread_id(task_id),
            *await self._conversations.distinct("_id", {"source": SOURCE, "task_id": task_id}),
        ]
        old = {field: {"$not": {"$gt": until}} for field in ("created_at", "updated_at")}  # the UI's may lack one
        await self._messages.delete_many({"conversation_id": {"$in": threads}} | old)
        await self._conversations.delete_many({"_id": {"$in": threads}} | old)

    def _with_other_owner(self, task: Task) -> Document:
        return {"_id": chat_thread_id(task.id), "owner_id": {"$ne": task.owner_id or self._system_email}}

    async def _publish(self, task: Task, messages: list[_Message], extra: Document) -> None:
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

    def _message_upsert(self, task: Task, message: _Message, moment: datetime) -> UpdateOne:
        about = {"kind": message.kind, "source": SOURCE, "is_final": True, "task_id": task.id, "task_name": task.name}
        metadata = about | message.metadata
        current = {"role": message.role, "content": message.content, "updated_at": moment, "metadata": metadata}
        return UpdateOne(
            {"conversation_id": chat_thread_id(task.id), "message_id": message.message_id},
            {"$set": current, "$setOnInsert": {"created_at": moment, "owner_id": self._system_email}},
            upsert=True,
        )
