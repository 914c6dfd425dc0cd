"""Compare-and-set on runs, with the changes that come at once sharing a write and its wait for the disk."""

from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from pymongo import UpdateMany, UpdateOne
from pymongo.errors import BulkWriteError, DocumentTooLarge, NotPrimaryError, OperationFailure, PyMongoError

from app.kit.concurrency.batching import Batcher
from app.kit.storage.mongo import Collection, Document, encoded, refusals_in
from app.runs.models import Run
from app.runs.storage.documents import update_between

# Runs that are saved together start together, and end together. In large batches they would go on queueing for
# MongoDB together, while their slots stand empty.
LARGEST_BATCH = 24
LARGEST_MERGED_PAYLOAD = 32 * 2**10  # a merged statement copies each document, and above this costs more than it saves


class _Change(NamedTuple):
    before: Run
    after: Run
    update: Document

    @property
    def can_be_merged(self) -> bool:
        """Only an unfinished run has a version of its own, since retention gives many runs the same one."""
        return not self.before.state.finished and (self.before.origin.metered_bytes or 0) <= LARGEST_MERGED_PAYLOAD


class Saver:
    def __init__(self, runs: Collection) -> None:
        self._runs = runs
        # MongoDB works through a batch on one core, and in a backlog half of the changes take a lease.
        self._with_lease = Batcher(self._save_all, LARGEST_BATCH)
        self._without_lease = Batcher(self._save_all, LARGEST_BATCH)

    async def save(self, before: Run, after: Run, *, alone: bool) -> bool:
        update: Document = {operator: encoded(fields) for operator, fields in update_between(before, after).items()}
        if before.state.finished and not after.state.finished:
            update["$currentDate"] = {"position": {"$type": "timestamp"}}  # to the back of the queue
        change = _Change(before, after, update)
        if alone:
            return (await self._runs.update_one(_expected(change), update, hint="_id_")).matched_count > 0
        return await (self._with_lease if after.scheduling.lease else self._without_lease).submit(change)

    async def _save_all(self, changes: list[_Change]) -> list[bool | Exception]:
        return [True] * len(changes) if await self._save_merged(changes) else await self._save_each(changes)

    async def _save_merged(self, changes: list[_Change]) -> bool:
        """A third of what an update costs MongoDB is for its statement, so similar changes share one.

        False unless all were stored. `_save_each` then stores the others, or finds out why it cannot.
        """
        by_removed: defaultdict[frozenset[str], list[_Change]] = defaultdict(list)
        for change in changes:
            by_removed[frozenset(change.update.get("$unset", ()))].append(change)
        runs = {each.before.run_id for each in changes if each.can_be_merged}
        if len(by_removed) < len(runs) == len(changes):
            statements = [_merged(alike, removed) for removed, alike in by_removed.items()]
            with suppress(OperationFailure, DocumentTooLarge, NotPrimaryError):
                return (await self._runs.bulk_write(statements, ordered=False)).matched_count == len(changes)
        return False

    async def _save_each(self, changes: list[_Change]) -> list[bool | Exception]:
        refusals: dict[int, PyMongoError] = {}
        statements = [UpdateOne(_expected(each), each.update, hint="_id_") for each in changes]
        try:
            matched = (await self._runs.bulk_write(statements, ordered=False)).matched_count
        except BulkWriteError as error:
            matched, refusals = error.details["nMatched"], refusals_in(error)
        if matched in (0, len(changes) - len(refusals)):
            return [refusals.get(index, matched > 0) for index in range(len(changes))]
        # MongoDB says how many matched, but not which.
        stored = self._runs.find({"_id": {"$in": [each.after.run_id for each in changes]}}, ["version"])
        versions = {document.get("version") async for document in stored}
        return [refusals.get(index, each.after.version in versions) for index, each in enumerate(changes)]


def _expected(change: _Change) -> Document:
    return {"_id": change.before.run_id, "version": {"$in": [change.before.version, change.after.version]}}


def _merged(changes: list[_Change], removed: frozenset[str]) -> UpdateMany:
    """Versions are random, so a run that has changed has none of those that are expected."""
    ids, versions = [each.before.run_id for each in changes], [each.before.version for each in changes]
    fields = {"$literal": [each.update["$set"] for each in changes]}
    own = {"$arrayElemAt": [fields, {"$indexOfArray": [{"$literal": ids}, "$_id"]}]}
    stages: list[Document] = [{"$replaceWith": {"$mergeObjects": ["$$ROOT", own]}}]
    stages += [{"$unset": list(removed)}] if removed else []
    return UpdateMany({"_id": {"$in": ids}, "version": {"$in": versions}}, stages, hint="_id_")
