"""The output of calls under way, in MongoDB so that any replica can read it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import itemgetter
from typing import Any

from pymongo import IndexModel

from app.agents.stored_events import Piece
from app.kit.clock import now
from app.kit.concurrency.batching import Batcher
from app.kit.storage.mongo import Database, Document, create_indexes, encoded, expire, insert_new, unjournaled
from app.runs.models import Run
from app.runs.storage.store import RunStore

KEPT_SECONDS = 86400
STORED_KINDS = {"remote_task_id": "bookmark"}  # as the first release reads and writes it
READ_KINDS = {stored: kind for kind, stored in STORED_KINDS.items()}


@dataclass(frozen=True)
class Batch:
    start: int  # how many of the call's pieces came before
    pieces: Sequence[Piece]

    @property
    def end(self) -> int:
        return self.start + len(self.pieces)


class OutputStore:
    def __init__(self, database: Database, runs: RunStore) -> None:
        self._batches = unjournaled(database.collection("autonomous_live_output"))
        self._runs = runs
        self._inserts = Batcher(self._insert_all)

    async def prepare(self) -> None:
        await expire(self._batches, "written_at", KEPT_SECONDS)
        await create_indexes(self._batches, IndexModel([("task_id", 1), ("run_id", 1), ("call", 1), ("end", 1)]))

    async def add(self, run: Run, batch: Batch) -> None:
        """To the call that `run` has under way. Safe to repeat."""
        place = {"task_id": run.task_id, "run_id": run.key, "call": len(run.calls), "end": batch.end}
        key = f"{run.key}:{len(run.calls)}:{batch.start}"
        pieces = [*map(_stored_piece, batch.pieces)]
        content = {"_id": key, "written_at": now(), "start": batch.start, "pieces": pieces}
        await self._inserts.submit(encoded(content | place))

    async def read(self, run: Run, call: int, after: int = 0) -> list[Piece]:
        """The call's pieces after the first `after`, as far as they go without a gap."""
        return (await self.read_many([(run, call, after)]))[0]

    async def read_many(self, wanted: Sequence[tuple[Run, int, int]]) -> list[list[Piece]]:
        """`read`, for different runs in one query."""
        if not wanted:
            return []
        places = [
            {"task_id": run.task_id, "run_id": run.key, "call": call, "end": {"$gt": after}}
            for run, call, after in wanted
        ]
        starts = {run.key: after for run, _, after in wanted}
        pieces: dict[str, list[Piece]] = {run_id: [] for run_id in starts}
        for batch in sorted(await self._batches.find({"$or": places}).to_list(None), key=itemgetter("end")):
            so_far = pieces[batch["run_id"]]
            if (known := starts[batch["run_id"]] + len(so_far) - batch["start"]) >= 0:
                so_far += map(_read_piece, batch["pieces"][known:])
        return list(pieces.values())

    async def delete_for(self, task_id: str, until: datetime) -> None:
        await self._batches.delete_many({"task_id": task_id, "written_at": {"$lte": until}})

    async def delete_if_orphaned(self, run: Run) -> None:
        """A worker goes on writing until it learns that the task was deleted."""
        if not await self._runs.existing([run.run_id]):
            await self._batches.delete_many({"task_id": run.task_id, "run_id": run.key})

    async def _insert_all(self, batches: list[Any]) -> list[None]:
        await insert_new(self._batches, batches)
        return [None] * len(batches)


def _stored_piece(piece: Piece) -> Document:
    fields = vars(piece) | {"kind": STORED_KINDS.get(piece.kind, piece.kind)}
    return {name: value for name, value in fields.items() if value or name != "state"}  # new since 0.1.0


def _read_piece(stored: Document) -> Piece:
    fields: Document = stored | {"kind": READ_KINDS.get(stored["kind"], stored["kind"])}
    return Piece(**fields)
