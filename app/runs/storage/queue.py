"""The queues. A run is in its task's queue, in the order of admission, until it is finished and finalized."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from app.kit.clock import now
from app.kit.concurrency.batching import Batcher
from app.kit.storage.mongo import Database, Document
from app.runs.models import Run, State
from app.runs.storage.documents import read_run
from app.runs.storage.indexes import (
    IN_QUEUE,
    PENDING_INDEX,
    QUEUE_FIELDS,
    QUEUE_INDEX,
    QUEUE_ORDER,
    WITHOUT_CONTENT,
    RunCollection,
)

ONE_BATCH = 100_000  # more than a query here returns, so that it takes one round trip


class QueueEntry(NamedTuple):
    """What the queue's index holds of a run. It is not validated, so that a damaged run can still be dispatched."""

    run_id: str
    task_id: str
    workspace: str
    partition: str
    state: str
    queued_at: datetime
    not_before: datetime | None
    begun: bool
    version: str

    @property
    def queued(self) -> bool:
        return self.state == State.QUEUED


class Load(NamedTuple):
    """Some of one task's runs, and their bytes in all. Runs that are not deliveries have no size."""

    task_id: str
    workspace: str
    runs: int
    size: int | None


class QueueStore(RunCollection):
    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._firsts = Batcher(self._first_of_each)

    async def entries(self, task_ids: Collection[str] | None = None, limit: int = 0) -> list[QueueEntry]:
        """These tasks' queues, or all, each in its order."""
        query, fields = IN_QUEUE | _among(task_id=task_ids), ["task_id", *QUEUE_FIELDS]
        found = self._runs.find(query, fields, hint=QUEUE_INDEX, batch_size=ONE_BATCH, limit=limit)
        return [_entry(each) for each in await found.sort([("task_id", 1), *QUEUE_ORDER]).to_list(None)]

    async def without_content(self, run_ids: list[str]) -> dict[str, Run]:
        found = await self._runs.find({"_id": {"$in": run_ids}}, WITHOUT_CONTENT).to_list(None) if run_ids else []
        return {document["_id"]: read_run(document) for document in found}

    async def first(self, task_id: str) -> Run | None:
        """Tasks that are asked for at once share two queries."""
        document = await self._firsts.submit(task_id)
        return read_run(document) if document else None

    async def first_in_partition(self, run: Run) -> Run | None:
        query = IN_QUEUE | {"task_id": run.task_id, "lane": run.scheduling.partition}
        return await self._find_one(query, hint=QUEUE_INDEX, sort=QUEUE_ORDER)

    async def _first_of_each(self, task_ids: list[str]) -> list[Document | None]:
        if len(task_ids) == 1:
            return [await self._runs.find_one(IN_QUEUE | {"task_id": task_ids[0]}, hint=QUEUE_INDEX, sort=QUEUE_ORDER)]
        ids = {entry.task_id: entry.run_id for entry in reversed(await self.entries(task_ids))}
        found = self._runs.find({"_id": {"$in": list(ids.values())}}, batch_size=ONE_BATCH)
        firsts = {document["task_id"]: document for document in await found.to_list(None)}
        return [firsts.get(task_id) for task_id in task_ids]

    async def loads(
        self, *, workspaces: Collection[str] | None = None, task_ids: Collection[str] | None = None
    ) -> list[Load]:
        # Read from the index alone and summed here, since `$group` takes MongoDB three times as long.
        query = IN_QUEUE | _among(workspace=workspaces, task_id=task_ids)
        fields = {"_id": False, "task_id": True, "workspace": True, "metered_bytes": True}
        sizes: defaultdict[tuple[str, str, bool], list[int]] = defaultdict(list)
        for entry in await self._runs.find(query, fields, hint=PENDING_INDEX, batch_size=ONE_BATCH).to_list(None):
            size = entry.get("metered_bytes")
            sizes[entry["task_id"], entry["workspace"], size is not None].append(size or 0)
        return [
            Load(task_id, workspace, len(each), sum(each) if metered else None)
            for (task_id, workspace, metered), each in sizes.items()
        ]

    async def waiting_tasks(self, task_ids: Collection[str], behind: datetime) -> set[str]:
        """Those with a run that waits for a person or a timer, or that was queued before `behind` and is running."""
        waits = [
            {"state": State.WAITING_APPROVAL},
            {"not_before": {"$gt": now()}},
            {"state": State.RUNNING, "queued_at": {"$lt": behind}},
        ]
        found = self._runs.find(IN_QUEUE | _among(task_id=task_ids) | {"$or": waits}, ["task_id"], hint=QUEUE_INDEX)
        return {run["task_id"] async for run in found}

    async def delete(self, task_id: str, until: datetime) -> None:
        """Later runs may be those of a new task with the same id."""
        await self._runs.delete_many(IN_QUEUE | {"task_id": task_id, "queued_at": {"$not": {"$gt": until}}})


def _among(**values: Collection[str] | None) -> Document:
    return {field: {"$in": list(each)} for field, each in values.items() if each is not None}


def _entry(document: Document) -> QueueEntry:
    not_before = document.get("not_before")
    return QueueEntry(
        run_id=document["_id"],
        task_id=document["task_id"],
        workspace=document["workspace"],
        partition=document["lane"],
        state=document["state"],
        queued_at=document["queued_at"],
        not_before=not_before if isinstance(not_before, datetime) else None,
        begun=document["begun"],
        version=document["version"],
    )
