"""Counts and times that are read off the runs. Nothing keeps a tally of its own, which a crash could leave wrong."""

from collections.abc import Collection
from datetime import datetime, timedelta

import pymongo

from app.kit.identity.access import Visible
from app.kit.storage.mongo import ANY_CASE, Document
from app.runs.models import Reason, State
from app.runs.storage.indexes import ABANDONED, EPOCH, IN_QUEUE, NEWEST_FIRST, SLOT_HOLDERS, RunCollection
from app.runs.storage.queue import QueueEntry

RECENT_STARTS = 200
# A stuck task goes on collecting skipped fires, and a search for the run before another must not read them all.
LONGEST_PREDECESSOR = timedelta(days=1)


class RunCounts(RunCollection):
    async def of_owner(self, owner: str, limit: int, begun_since: datetime) -> int:
        query = {"owner_id": owner} | _begun_since(begun_since)
        return await self._runs.count_documents(query, limit=limit, collation=ANY_CASE)

    async def stored(self, visible: Visible | None, limit: int) -> int:
        return len(await self._by_start(visible, {}, ["started_at"], limit))

    async def of_task(self, task_id: str, limit: int, begun_since: datetime) -> int:
        return await self._runs.count_documents({"task_id": task_id} | _begun_since(begun_since), limit=limit)

    async def unfinished(self, *, caipes: bool) -> int:
        """Ours, or those of CAIPE's own service. Ours include comparisons' slot holders, which it cannot read."""
        with pymongo.timeout(600):  # before our first start there is no index, and this reads every run
            kinds: list[Document] = [ABANDONED] if caipes else [IN_QUEUE, {"_id": SLOT_HOLDERS}]
            return sum([await self._runs.count_documents(each) for each in kinds])

    async def failures(self, task_id: str, reasons: Collection[Reason], latest: int, since: datetime | None) -> int:
        """Among the task's `latest` runs that succeeded or ended for one of the reasons. Fallbacks are left out."""
        decisive = {
            "task_id": task_id,
            # A review that was dismissed is cancelled, and keeps its reason.
            "state": {"$in": [State.SUCCESS, State.FAILED, State.NEEDS_REVIEW, State.CANCELLED]},
            "reason": {"$in": [None, *reasons]},
            "worker_lost": {"$ne": True},
            "trigger": {"$ne": "fallback"},
        }
        runs = await self._runs.find(decisive, ["state", "finished_at"], sort=NEWEST_FIRST, limit=latest).to_list(None)
        return sum(run["state"] != State.SUCCESS and run["finished_at"] > (since or EPOCH) for run in runs)

    async def longest_fire_delay(self, visible: Visible | None, since: datetime) -> float:
        """In seconds: how long after its occurrence any of the latest scheduled runs was queued."""
        fields = ["workspace", "task_id", "state", "scheduled_for", "queued_at", "backfilled", "resumed_by"]
        latest = self._runs.find({"started_at": {"$gte": since}}, fields, sort=NEWEST_FIRST, limit=RECENT_STARTS)
        delays: list[float] = [
            (run["queued_at"] - run["scheduled_for"]).total_seconds()
            async for run in latest
            if run.get("scheduled_for")
            and (visible is None or visible.covers(run["workspace"], run["task_id"]))
            and not (run.get("backfilled") or run.get("resumed_by") or run["state"] == State.SKIPPED)
        ]
        return max([0, *delays])

    async def last_wait_ended(self, entry: QueueEntry) -> datetime:
        """The latest end of what the run had to wait for: the run before it, an attempt or an approval."""
        run = await self._runs.find_one({"_id": entry.run_id}, ["attempts.finished_at", "approvals.decided_at"]) or {}
        done = {
            "task_id": entry.task_id,
            "in_line": False,
            "state": {"$ne": State.SKIPPED},
            "started_at": {"$gte": entry.queued_at - LONGEST_PREDECESSOR},
        }
        before = await self._runs.find_one(done, ["finished_at"], sort=NEWEST_FIRST) or {}
        ends = [each.get("finished_at") for each in [before, *run.get("attempts", [])]]
        ends += [each.get("decided_at") for each in run.get("approvals", [])]
        return max(filter(None, ends), default=EPOCH)


def _begun_since(moment: datetime) -> Document:
    return {"started_at": {"$gte": moment}, "attempts.number": 1}
