"""Which run posted which Webex message, so that a reply in its thread finds its way back."""

import re
from itertools import islice
from typing import Any, NamedTuple

from pymongo import UpdateOne

from app.definitions.tasks.models import Task
from app.kit.clock import now
from app.kit.storage.mongo import Database, expire, promptly
from app.runs.models import Run, State

# A tool that merely reads or lists messages prints their ids too, and those threads are not this run's.
_POSTING_TOOL = re.compile(
    r"(post|send|create|reply)[\W_]*(\w*[\W_])?(message|webex)|(message|webex)s?[\W_]*(post|send|create|reply)", re.I
)
_MESSAGE_ID = re.compile(r"messageId=([A-Za-z0-9_=+/-]{1,500})")
_ROOM_ID = re.compile(r"roomId=([A-Za-z0-9_=+/-]{1,500})")
MOST_THREADS = 200


class Thread(NamedTuple):
    task_id: str
    run_id: str


def posted_messages(events: list[dict[str, Any]]) -> dict[str, str | None]:
    """The ids of the messages that a run's tools posted, each with its room if the tool named one."""
    rooms: dict[str, str | None] = {}
    for artifact in (event["artifact"] for event in events):
        if artifact["name"] == "tool_notification_end" and _POSTING_TOOL.search(artifact["metadata"]["tool_name"]):
            for text in (part["text"] for part in artifact["parts"]):
                for message in islice(_MESSAGE_ID.finditer(text), MOST_THREADS):
                    room = _ROOM_ID.search(text, message.end())
                    rooms.setdefault(message[1], room[1] if room else None)
    return dict(islice(rooms.items(), MOST_THREADS))


class WebexThreads:
    def __init__(self, database: Database, ttl_days: int) -> None:
        self._rows = database.collection("webex_thread_map")
        self._ttl_days = ttl_days

    async def prepare(self) -> None:
        await expire(self._rows, "created_at", self._ttl_days * 86400)

    async def find(self, message_id: str) -> Thread | None:
        row = await promptly(self._rows.find_one({"_id": message_id}))
        return Thread(row["task_id"], row["run_id"]) if row else None

    def follows(self, run: Run, task: Task) -> bool:
        return run.state is State.SUCCESS and bool(posted_messages(run.response.events))

    async def apply(self, run: Run, task: Task) -> None:
        """A message stays with the first run that claimed it, so no task can take over another's thread."""
        origin = {"task_id": run.task_id, "run_id": run.run_id, "created_at": now()}
        writes = []
        for message_id, room in posted_messages(run.response.events).items():
            row = origin | {"message_id": message_id} | ({"room_id": room} if room else {})
            writes.append(UpdateOne({"_id": message_id}, {"$setOnInsert": row}, upsert=True))
        await self._rows.bulk_write(writes)
