"""The items' collection. Each item has a document of its own, so a run's does not change as its items go on."""

from collections import Counter
from collections.abc import AsyncIterator, Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from pymongo import IndexModel, UpdateOne
from pymongo.errors import BulkWriteError, DuplicateKeyError

from app.agents.usage import Usage
from app.kit.clock import now
from app.kit.concurrency.batching import Batcher
from app.kit.errors import NotFound
from app.kit.storage.mongo import Database, Document, create_indexes, encoded, insert_new, refusals_in
from app.runs.items import DONE, Item
from app.runs.models import Run, State

PAGE = 50


class Totals(NamedTuple):
    counts: Counter[State]
    usage: list[Usage]  # of each item that called a model


class ItemStore:
    def __init__(self, database: Database) -> None:
        self._items = database.collection("autonomous_items")
        self._saves = Batcher(self._save_all)

    async def prepare(self) -> None:
        await create_indexes(self._items, IndexModel(["task_id", "run_id", "list_id", "index"]))

    async def insert(self, run: Run, items: Sequence[Item]) -> None:
        """For the current step. Nothing reads them until the run is stored with their list's id."""
        await insert_new(self._items, [_stored(run, item) for item in items])

    async def save(self, before: Run, after: Run) -> bool:
        """Both are the runs of one item. False if another worker changed it first. Safe to repeat.

        Its response is written only if it has changed, so it need not have been read.
        """
        stored = _stored(after, Item.of(after))
        current = {"_id": stored.pop("_id"), "version": {"$in": [before.version, after.version]}}
        kept = {"response"} if after.response is before.response else set()
        update: Document = {"$set": encoded({name: value for name, value in stored.items() if name not in kept})}
        if removed := Item.model_fields.keys() - stored.keys() - kept:
            update["$unset"] = dict.fromkeys(removed, True)
        # As an upsert, a write that misses is refused, and so MongoDB says which of a batch it was.
        return await self._saves.submit(UpdateOne(current, update, upsert=True))

    async def get(self, run: Run, step: int, index: int) -> Item:
        if found := await self._items.find_one(_of_step(run, step) | {"index": index}):
            return Item(**found)
        raise NotFound("There is no such item.")

    async def not_done(self, run: Run) -> list[Item]:
        """The current step's, in order, without their responses, which together can be large."""
        query = _of_step(run, run.step) | {"state": {"$nin": DONE}}
        found = self._items.find(query, {"response": False}, sort=[("index", 1)])
        return [Item(**each) for each in await found.to_list(None)]

    async def page(
        self, run: Run, step: int, after: int = -1, limit: int = PAGE, states: Collection[State] = ()
    ) -> list[Item]:
        """In order, without their events."""
        query = _of_step(run, step) | {"index": {"$gt": after}} | ({"state": {"$in": list(states)}} if states else {})
        found = self._items.find(query, {"response.events": False}, sort=[("index", 1)], limit=limit)
        return [Item(**each) for each in await found.to_list(None)]

    async def each(self, run: Run, step: int) -> AsyncIterator[Item]:
        """A page at a time, since their answers together can be large."""
        after = -1
        while page := await self.page(run, step, after):
            after = page[-1].index
            for item in page:
                yield item

    async def totals(self, run: Run, step: int) -> Totals:
        found = await self._items.find(_of_step(run, step), ["state", "usage"]).to_list(None)
        used = [Usage(**each["usage"]) for each in found if "usage" in each]
        return Totals(Counter(State(each["state"]) for each in found), used)

    async def delete_runs(self, task_ids: Collection[str], run_ids: Collection[str]) -> None:
        await self._items.delete_many({"task_id": {"$in": list(task_ids)}, "run_id": {"$in": list(run_ids)}})

    async def delete_history(self, task_id: str, until: datetime) -> None:
        await self._items.delete_many({"task_id": task_id, "written_at": {"$lte": until}})

    async def _save_all(self, writes: list[UpdateOne]) -> list[bool | Exception]:
        results: list[bool | Exception] = [True] * len(writes)
        try:
            await self._items.bulk_write(writes, ordered=False)
        except BulkWriteError as error:
            for index, refusal in refusals_in(error).items():
                results[index] = False if isinstance(refusal, DuplicateKeyError) else refusal
        return results


def _of_step(run: Run, step: int) -> Document:
    listed = run.steps[step].items
    return {"task_id": run.task_id, "run_id": run.run_id, "list_id": listed and listed.id}


def _stored(run: Run, item: Item) -> Document:
    place = _of_step(run, run.step)
    fields = item.model_dump(exclude_defaults=True, exclude_computed_fields=True) | {"state": item.state}
    return {"_id": f"{run.run_id}:{place['list_id']}:{item.index}", "written_at": now()} | place | fields
