"""Compare-and-set on runs, with the changes that come at once sharing a write and its wait for the disk."""

from pymongo import UpdateOne
from pymongo.errors import BulkWriteError, PyMongoError

from app.kit.concurrency.batching import Batcher
from app.kit.storage.mongo import Collection, Document, encoded, refusals_in
from app.runs.models import Run
from app.runs.storage.documents import update_between

# Runs that are saved together start together, and end together. In large batches they would go on queueing for
# MongoDB together, while their slots stand empty.
LARGEST_BATCH = 12


class Saver:
    def __init__(self, runs: Collection) -> None:
        self._runs = runs
        self._batches = Batcher(self._save_all, LARGEST_BATCH)

    async def save(self, before: Run, after: Run) -> bool:
        update: Document = {operator: encoded(fields) for operator, fields in update_between(before, after).items()}
        if before.state.finished and not after.state.finished:
            update["$currentDate"] = {"position": {"$type": "timestamp"}}  # to the back of the queue
        current = {"_id": before.run_id, "version": {"$in": [before.version, after.version]}}
        return await self._batches.submit((after, UpdateOne(current, update)))

    async def _save_all(self, changes: list[tuple[Run, UpdateOne]]) -> list[bool | Exception]:
        refusals: dict[int, PyMongoError] = {}
        try:
            matched = (await self._runs.bulk_write([write for _, write in changes], ordered=False)).matched_count
        except BulkWriteError as error:
            matched, refusals = error.details["nMatched"], refusals_in(error)
        if matched in (0, len(changes) - len(refusals)):
            return [refusals.get(index, matched > 0) for index in range(len(changes))]
        # MongoDB says how many matched, but not which.
        stored = self._runs.find({"_id": {"$in": [run.run_id for run, _ in changes]}}, ["version"])
        versions = {document.get("version") async for document in stored}
        return [refusals.get(index, run.version in versions) for index, (run, _) in enumerate(changes)]
