"""How far behind the service is. It reads the runs in line and a few bounded windows, so history costs it nothing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from app.kit.clock import now
from app.kit.rollout import Rollout
from app.kit.storage.mongo import ANY_CASE, Database, Document
from app.ops.diagnostics.stuck import Stuck, StuckTasks
from app.runs.models import State
from app.runs.storage.indexes import (
    IN_QUEUE,
    IN_REVIEW,
    NEWEST_FIRST,
    PENDING_INDEX,
    QUEUE_INDEX,
    QUEUE_ORDER,
    REVIEW_INDEX,
)

FIRE_WINDOW = timedelta(minutes=2)
LONGEST_PREDECESSOR = timedelta(days=1)
MOST_COUNTED = 1000
MOST_DATED = 10  # turns whose beginning is looked up
RECENT_STARTS = 200


@dataclass(frozen=True)
class Standing:
    in_line: Counter[str]  # by state
    held: int  # queued, but kept back by a pause or the rollout mode
    dispatch_age: float
    approval_age: float
    needing_review: int
    fire_delay: float
    stuck: Stuck


def waiting_turns(entries: Sequence[Document], moment: datetime) -> list[Document]:
    """The runs that could start now, the longest queued first. A task with a run under way is not waiting for us."""
    busy = {entry["task_id"] for entry in entries if entry["state"] != State.QUEUED}
    idle = [entry for entry in entries if entry["task_id"] not in busy]
    firsts = {entry["lane"]: entry for entry in reversed(idle)}
    due = {entry["_id"] for entry in firsts.values() if (entry.get("not_before") or moment) <= moment}
    return sorted((entry for entry in idle if entry["_id"] in due), key=_earliest_start)


def _earliest_start(entry: Document) -> datetime:
    earliest: datetime = max(entry["queued_at"], entry.get("not_before") or entry["queued_at"])
    return earliest


def _age(moments: Sequence[datetime]) -> float:
    return max(0, (now() - min(moments)).total_seconds()) if moments else 0


class Progress:
    def __init__(self, database: Database, rollout: Rollout, stuck: StuckTasks) -> None:
        self._runs = database.runs
        self._tasks = database.tasks
        self._rollout = rollout
        self._stuck = stuck

    async def standing(self, workspace: str | None = None) -> Standing:
        whose: Document = {} if workspace is None else {"task_id": {"$in": await self._tasks_in_line(workspace)}}
        fields = ["task_id", "state", "lane", "queued_at", "not_before", "workspace"]
        found = self._runs.find(IN_QUEUE | whose, fields, hint=QUEUE_INDEX, batch_size=MOST_COUNTED)
        entries = await found.sort([("task_id", 1), *QUEUE_ORDER]).to_list(None)

        pauses = {"_id": {"$in": list({each["task_id"] for each in entries})}, "paused": {"$ne": None}}
        paused = set(await self._tasks.distinct("_id", pauses)) if entries else set()
        held = {
            each["_id"]
            for each in entries
            if each["state"] == State.QUEUED
            and (each["task_id"] in paused or not self._rollout.dispatches(each["workspace"]))
        }
        return Standing(
            in_line=Counter(each["state"] for each in entries if not State(each["state"]).finished),
            held=len(held),
            dispatch_age=await self._dispatch_age([each for each in entries if each["_id"] not in held]),
            approval_age=await self._approval_age(entries),
            needing_review=await self._needing_review(workspace),
            fire_delay=await self._fire_delay(workspace),
            stuck=await self.stuck(workspace),
        )

    async def stuck(self, workspace: str | None) -> Stuck:
        return await self._stuck.of(workspace)

    async def _tasks_in_line(self, workspace: str) -> list[str]:
        theirs, fields = IN_QUEUE | {"workspace": workspace}, {"_id": False, "task_id": True}
        found = self._runs.find(theirs, fields, hint=PENDING_INDEX, batch_size=MOST_COUNTED)
        return list({each["task_id"] async for each in found})

    async def _needing_review(self, workspace: str | None) -> int:
        query = IN_REVIEW | ({} if workspace is None else {"owner_id": workspace})
        return await self._runs.count_documents(query, limit=MOST_COUNTED, collation=ANY_CASE, hint=REVIEW_INDEX)

    async def _dispatch_age(self, entries: Sequence[Document]) -> float:
        """A turn cannot begin before its run was queued, so the search ends at the first run queued after the best."""
        began: list[datetime] = []
        for turn in waiting_turns(entries, now())[:MOST_DATED]:
            if began and min(began) <= _earliest_start(turn):
                break
            began.append(await self._turn_began(turn))
        return _age(began)

    async def _turn_began(self, turn: Document) -> datetime:
        """When the last thing that the run waited for ended: the run before it, a step, an approval or a pause."""
        run = await self._runs.find_one({"_id": turn["_id"]}, ["attempts.finished_at", "approvals.decided_at"]) or {}
        task = await self._tasks.find_one({"_id": turn["task_id"]}, ["resumed_at"]) or {}
        # A stuck task goes on collecting skipped fires. The bound keeps the search from walking through all of them.
        done = {"task_id": turn["task_id"], "in_line": False, "state": {"$ne": State.SKIPPED}}
        done["started_at"] = {"$gte": turn["queued_at"] - LONGEST_PREDECESSOR}
        before = await self._runs.find_one(done, ["finished_at"], sort=NEWEST_FIRST) or {}
        ends = [
            *(each.get("finished_at") for each in [before, *run.get("attempts", [])]),
            *(each.get("decided_at") for each in run.get("approvals", [])),
            task.get("resumed_at"),
        ]
        return max([_earliest_start(turn), *filter(None, ends)])

    async def _approval_age(self, entries: Sequence[Document]) -> float:
        if not (waiting := [each["_id"] for each in entries if each["state"] == State.WAITING_APPROVAL]):
            return 0
        runs = self._runs.find({"_id": {"$in": waiting}}, ["approvals.requested_at"])
        return _age([run["approvals"][-1]["requested_at"] async for run in runs])

    async def _fire_delay(self, workspace: str | None) -> float:
        """How late the latest scheduled runs were queued, at worst."""
        fields = ["workspace", "state", "scheduled_for", "queued_at", "backfilled", "resumed_by"]
        latest = self._runs.find(
            {"started_at": {"$gte": now() - FIRE_WINDOW}}, fields, sort=NEWEST_FIRST, limit=RECENT_STARTS
        )
        delays: list[float] = [
            (run["queued_at"] - run["scheduled_for"]).total_seconds()
            async for run in latest
            if run.get("scheduled_for")
            and workspace in (None, run["workspace"])
            and not (run.get("backfilled") or run.get("resumed_by") or run["state"] == State.SKIPPED)
        ]
        return max([0, *delays])
