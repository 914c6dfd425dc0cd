"""Comparisons and their results in MongoDB."""

from datetime import datetime

from pymongo import IndexModel

from app.kit.clock import now
from app.kit.storage.mongo import Database, Document, create_indexes, insert_new
from app.runs.comparisons.models import Comparison, ComparisonHeader, ComparisonState, Result
from app.runs.storage.reruns import RerunStore

RUNNING: Document = {"state": "running"}
MOST_LISTED = 100


class ComparisonStore:
    def __init__(self, database: Database) -> None:
        self._comparisons = database.collection("autonomous_comparisons")
        self._results = database.collection("autonomous_comparison_results")
        self.reruns = RerunStore(database)

    async def prepare(self) -> None:
        running = IndexModel(["state", "task_id"], unique=True, partialFilterExpression=RUNNING)
        await create_indexes(self._comparisons, IndexModel("task_id"), IndexModel("expires_at"), running)

    async def insert(self, comparison: Comparison) -> bool:
        """False if its id is taken, or if its task has one that is running."""
        return not await insert_new(self._comparisons, [{"_id": comparison.id} | comparison.model_dump()])

    async def find(self, comparison_id: str) -> Comparison | None:
        found = await self._comparisons.find_one({"_id": comparison_id})
        return Comparison(**found) if found else None

    async def of_task(self, task_id: str) -> list[ComparisonHeader]:
        """Newest first."""
        fields, order = list(ComparisonHeader.model_fields), [("created_at", -1)]
        found = self._comparisons.find({"task_id": task_id}, fields, sort=order, limit=MOST_LISTED)
        return [ComparisonHeader(**each) async for each in found]

    async def running(self, **fields: str) -> list[str]:
        """The ids of those that have these values."""
        return [each["_id"] async for each in self._comparisons.find(RUNNING | fields, ["_id"])]

    async def end(self, comparison: Comparison, state: ComparisonState, error: str | None = None) -> None:
        """Unless it has ended already. With a rerun goes its lease, so a call that is under way is stopped."""
        ended = {"state": state, "error": error, "finished_at": now()}
        await self._comparisons.update_one(RUNNING | {"_id": comparison.id}, {"$set": ended})
        await self.reruns.delete_unfinished(comparison.rerun_ids)
        if not await self.find(comparison.id):  # its worker went on writing until it learnt of the deletion
            await self._delete_parts(comparison)

    async def add_result(self, comparison: Comparison, result: Result) -> None:
        """Safe to repeat."""
        stored = result.model_dump(exclude_computed_fields=True)
        for name, side in (("before", result.before), ("after", result.after)):
            stored[name]["output_json"] = side.output_json
        await insert_new(self._results, [{"_id": comparison.rerun_id(result.run_id)} | stored])

    async def results(self, comparison: Comparison) -> list[Result]:
        found = {each["run_id"]: each async for each in self._results.find(_results_of(comparison))}
        return [Result(**found[each]) for each in comparison.run_ids if each in found]

    async def remaining(self, comparison: Comparison) -> list[str]:
        """The past runs that have no result yet."""
        done = await self._results.distinct("run_id", _results_of(comparison))
        return [each for each in comparison.run_ids if each not in done]

    async def delete_expired(self) -> None:
        await self._delete({"expires_at": {"$lt": now()}})

    async def delete_for(self, task_id: str, until: datetime) -> None:
        await self._delete({"task_id": task_id, "created_at": {"$lte": until}})

    async def _delete(self, which: Document) -> None:
        """Each goes last, so that a crash orphans nothing."""
        async for stored in self._comparisons.find(which):
            await self.end(comparison := Comparison(**stored), "cancelled")
            await self._delete_parts(comparison)
            await self._comparisons.delete_one({"_id": comparison.id})

    async def _delete_parts(self, comparison: Comparison) -> None:
        await self.reruns.delete(comparison.task_id, comparison.rerun_ids)
        await self._results.delete_many(_results_of(comparison))


def _results_of(comparison: Comparison) -> Document:
    return {"_id": {"$in": comparison.rerun_ids}}
