"""Deliveries that found no room, from senders that cannot be asked to try again. They wait here, in order."""

from dataclasses import asdict, replace

from bson import Timestamp
from pymongo import IndexModel

from app.definitions.tasks.models import Task
from app.definitions.tasks.store import TaskStore
from app.kit.concurrency.background import for_each
from app.kit.errors import OverCapacity
from app.kit.storage.mongo import Database, Document, create_indexes, insert_new, promptly
from app.runs.events import Audience
from app.runs.models import RawDelivery
from app.senders.delivery import Claim
from app.triggers.deliveries.log import DeliveryLog
from app.triggers.deliveries.models import DeliveryOutcome
from app.triggers.deliveries.pipeline import DeliveryPipeline, Submission
from app.triggers.rules.trigger_rules import for_stored_delivery

DRAIN_SECONDS = 2
MOST_PER_TASK = 1000
MOST_BYTES_PER_TASK = 64 * 2**20


class Backlog:
    def __init__(
        self, database: Database, tasks: TaskStore, pipeline: DeliveryPipeline, log: DeliveryLog, audience: Audience
    ) -> None:
        self._entries = database.collection("autonomous_event_backlog")
        self._tasks = tasks
        self._pipeline = pipeline
        self._log = log
        self._audience = audience

    async def prepare(self) -> None:
        await create_indexes(self._entries, IndexModel([("task_id", 1), ("position", 1)]))

    async def submit(self, task: Task, submission: Submission) -> DeliveryOutcome:
        """As `DeliveryPipeline.submit`, but a delivery is refused for lack of room only if the backlog is full too."""
        blocked = await promptly(self._entries.find_one({"task_id": task.id}, ["_id"])) is not None
        outcome, claim = await self._pipeline.process(task, submission, blocked=blocked), submission.claim
        if outcome.kind == "over_capacity":
            claim = claim or Claim(f"{task.id}:backlog:{submission.run_id}", task.id, {})  # so that it runs once
            outcome = await promptly(self._add(task, submission, claim, outcome))
        await self._log.record(task.id, outcome, submission.raw, claim)
        return outcome

    async def drain(self) -> None:
        await for_each(await self._entries.distinct("task_id"), self._drain_task)

    async def _add(self, task: Task, submission: Submission, claim: Claim, outcome: DeliveryOutcome) -> DeliveryOutcome:
        others = self._entries.find({"task_id": task.id, "_id": {"$ne": claim.key}}, ["size"])
        sizes = [len(submission.raw.body), *[entry.get("size", 0) async for entry in others]]
        if len(sizes) > MOST_PER_TASK or sum(sizes) > MOST_BYTES_PER_TASK:
            return DeliveryOutcome.refused(OverCapacity(f"The task {task.id} has no room, and its backlog is full."))
        entry = {
            "_id": claim.key,
            "task_id": task.id,
            "position": Timestamp(0, 0),  # MongoDB replaces it with its own clock
            "size": sizes[0],
            "trigger": task.trigger.type,
            "delivery": submission.raw.model_dump(),
            "claim": asdict(claim),
            "run_id": submission.run_id,
        }
        await insert_new(self._entries, [entry])
        return replace(outcome, refusal=None, reason=f"It was put in the task's backlog. {outcome.reason}")

    async def _drain_task(self, task_id: str) -> None:
        """Replicas may do this at once: none moves on before the oldest entry has a run, and its claim allows one."""
        while entry := await self._entries.find_one({"task_id": task_id}, sort=[("position", 1)]):
            if task := await self._tasks.recent(task_id):  # if it is disabled now, the run ends as skipped
                submission = _submission(entry)
                if self._still_listens(task, entry.get("trigger", "event")):
                    outcome = await self._pipeline.process(for_stored_delivery(task), submission)
                else:
                    outcome = DeliveryOutcome("filtered", reason="By the time it had room, the task did not listen.")
                if outcome.kind == "over_capacity":
                    return
                await self._log.record(task_id, outcome, submission.raw, submission.claim)
            await self._entries.delete_one({"_id": entry["_id"]})

    def _still_listens(self, task: Task, trigger: str) -> bool:
        hears_bus = None in self._audience.origins(task.workspace)  # a new owner may not
        return task.trigger.type == trigger and (trigger == "webhook" or hears_bus)


def _submission(entry: Document) -> Submission:
    if event := entry.get("event"):  # as 0.1.0 stored it
        raw = RawDelivery(
            body=event["body"], content_type=event["content_type"], source=event["source"], event=event["type"]
        )
        return Submission(raw, Claim(entry["_id"], entry["task_id"], {"dedup_strategy": "event"}))
    return Submission(RawDelivery(**entry["delivery"]), Claim(**entry["claim"]), run_id=entry["run_id"], repeated=True)
