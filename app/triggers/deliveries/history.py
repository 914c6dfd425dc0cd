"""Reading the delivery log: accepted deliveries from the runs, and all others from the log's own entries."""

from dataclasses import dataclass, replace
from datetime import timedelta

from app.kit.clock import now
from app.kit.errors import BadRequest, NotFound
from app.runs.admission.claims import ClaimStore
from app.runs.models import State
from app.runs.storage.deliveries import AcceptedDelivery, DeliveryFilter
from app.runs.storage.store import RunStore
from app.triggers.deliveries.log import DeliveryLog
from app.triggers.deliveries.models import LoggedDelivery, OutcomeKind, StoredDelivery


@dataclass(frozen=True)
class DeliveryHistory:
    log: DeliveryLog
    runs: RunStore
    claims: ClaimStore

    async def page(
        self, task_id: str, outcomes: list[OutcomeKind], after: str | None, limit: int
    ) -> list[LoggedDelivery]:
        """Newest first. No outcomes means all."""
        which = self._in_log(task_id)
        if after:
            if not (last := await self._newest(replace(which, ids=[after]), [], 1)):
                raise BadRequest("cursor: must be the id of the last delivery on the page before.")
            which = replace(which, before=(last[0].received_at, after))
        return await self._newest(which, outcomes, limit)

    async def oldest_first(self, task_id: str, ids: list[str]) -> list[str]:
        """Each id once. Those that are not in the log come last."""
        found = await self._newest(self._in_log(task_id, ids), [], len(ids))
        return list(dict.fromkeys([*(each.id for each in reversed(found)), *ids]))

    async def get(self, task_id: str, delivery_id: str) -> StoredDelivery:
        which = self._in_log(task_id, [delivery_id])
        if not (found := await self._logged(which, [], 1, with_body=True) or await self._accepted(which, 1)):
            raise NotFound("The task's log has no such delivery. It may have expired.")
        summary = found[0].summary
        if summary.run_id and summary.outcome in ("accepted", "duplicate"):  # its body is with the run
            return replace(found[0], raw=await self.runs.deliveries.context(task_id, summary.run_id))
        return found[0]

    async def awaiting_replay(self) -> set[str]:
        """The tasks with a delivery of the last day that was refused for lack of room, and has had no run since."""
        claims = await self.log.owed(since=now() - timedelta(days=1))
        holders = await self.claims.holders([claim.key for claim in claims])
        return {claim.task_id for claim in claims if claim.key not in holders}

    async def has_run(self, run_id: str) -> bool:
        return bool(await self.runs.existing([run_id]))

    def _in_log(self, task_id: str, ids: list[str] | None = None) -> DeliveryFilter:
        return DeliveryFilter(task_id, now() - self.log.age, ids)

    async def _newest(self, which: DeliveryFilter, outcomes: list[OutcomeKind], limit: int) -> list[LoggedDelivery]:
        found = await self._logged(which, outcomes, limit)
        if not outcomes or "accepted" in outcomes:
            found += await self._accepted(which, limit)
        summaries = (each.summary for each in found)
        return sorted(summaries, key=lambda each: (each.received_at, each.id), reverse=True)[:limit]

    async def _accepted(self, which: DeliveryFilter, limit: int) -> list[StoredDelivery]:
        return [StoredDelivery(_summary(run), None, None) for run in await self.runs.deliveries.newest(which, limit)]

    async def _logged(
        self, which: DeliveryFilter, outcomes: list[OutcomeKind], limit: int, *, with_body: bool = False
    ) -> list[StoredDelivery]:
        """Each with the run that a retry, a replay or the backlog has given it since."""
        entries = await self.log.newest(which, outcomes, limit, with_body=with_body)
        holders = await self.claims.holders([each.claim.key for each in entries if each.claim])
        for entry in entries:
            if entry.claim:
                entry.summary.run_id = holders.get(entry.claim.key)
        return entries


def _summary(run: AcceptedDelivery) -> LoggedDelivery:
    reason = run.error if run.state == State.SKIPPED else None
    return LoggedDelivery(id=run.run_id, outcome="accepted", reason=reason, run_state=run.state, **run._asdict())
