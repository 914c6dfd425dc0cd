"""The runs that wait for a person: for an approval, or for a review."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from app.kit.clock import now
from app.kit.errors import BadRequest
from app.kit.fields import without_nulls
from app.kit.identity.access import Visible
from app.kit.storage.mongo import ANY_CASE, Document
from app.runs.machine.approvals import run_id_of
from app.runs.models import Run, State
from app.runs.storage.documents import read_run
from app.runs.storage.indexes import (
    IN_QUEUE,
    IN_REVIEW,
    QUEUE_INDEX,
    REVIEW_INDEX,
    UNSUCCESSFUL_INDEX,
    WITHOUT_CONTENT,
    RunCollection,
    among,
)

AWAITING_APPROVAL = IN_QUEUE | {"state": State.WAITING_APPROVAL}
APPROVAL_FIELDS = ["task_id", "approvals.id", "approvals.requested_at", "approvals.expires_at"]


class PendingApproval(NamedTuple):
    requested_at: datetime
    id: str
    expires_at: datetime
    task_id: str


class InboxStore(RunCollection):
    async def approvals(self, visible: Visible | None) -> list[PendingApproval]:
        return await self._pending(among(visible))

    async def page_of_approvals(
        self, visible: Visible | None, approvers: Collection[str], task_id: str | None, after: str, limit: int
    ) -> list[Run]:
        """The runs, without their content, whose approvals can still be decided. `after` is an approval's id.

        They are those that are visible, and those with a gate, at whichever step, that names one of the approvers.
        """
        gated = {"steps.approval.approvers": {"$in": list(approvers)}}
        whose = {"$or": [among(visible), gated]} if visible else {}
        found_pending = await self._pending(whose | without_nulls({"task_id": task_id}))
        pending = [each for each in found_pending if each.expires_at > now()]
        if after:
            cursor = (await self._requested_at(after, whose), after)
            pending = [each for each in pending if (each.requested_at, each.id) > cursor]
        ids = [run_id_of(each.id) for each in pending[:limit]]
        found = self._runs.find(AWAITING_APPROVAL | {"_id": {"$in": ids}}, WITHOUT_CONTENT, hint="_id_")
        runs = {run["_id"]: read_run(run) async for run in found}
        return [runs[run_id] for run_id in ids if run_id in runs]

    async def reviews(self, visible: Visible | None, limit: int = 0) -> list[str]:
        """The task of each run that needs review."""
        if visible and (visible.task_ids or visible.owner is None):
            found = self._runs.find(IN_REVIEW | among(visible), ["task_id"], hint=UNSUCCESSFUL_INDEX, limit=limit)
        else:
            query = IN_REVIEW | ({"owner_id": visible.owner} if visible else {})
            found = self._runs.find(query, ["task_id"], collation=ANY_CASE, hint=REVIEW_INDEX, limit=limit)
        return [run["task_id"] for run in await found.batch_size(10_000).to_list(None)]

    async def _pending(self, which: Document) -> list[PendingApproval]:
        """Oldest first. Sorted here, since MongoDB would sort by each run's first approval and not by its last."""
        found = self._runs.find(AWAITING_APPROVAL | which, APPROVAL_FIELDS, hint=QUEUE_INDEX, batch_size=10_000)
        return sorted([PendingApproval(task_id=run["task_id"], **run["approvals"][-1]) async for run in found])

    async def _requested_at(self, approval_id: str, whose: Document) -> datetime:
        """It may have been decided since the last page, so it is read from its run."""
        run = await self._runs.find_one({"_id": run_id_of(approval_id)} | whose, APPROVAL_FIELDS) or {}
        times: dict[str, datetime] = {each["id"]: each["requested_at"] for each in run.get("approvals", [])}
        if approval_id not in times:
            raise BadRequest("cursor: must be the id of the last approval on the page before.")
        return times[approval_id]
