"""The one way in for a run, whatever triggered it."""

import asyncio
from dataclasses import dataclass
from functools import cached_property

from app.kit.clock import now
from app.kit.concurrency.batching import Batcher
from app.kit.errors import BadRequest, OverCapacity
from app.kit.storage.mongo import promptly
from app.runs.admission.capacity import Capacity, Quota
from app.runs.admission.claims import ClaimStore
from app.runs.drafts import claimed, traced
from app.runs.machine.lifecycle import finish
from app.runs.models import Reason, Run, State
from app.runs.preparation import Preparation
from app.runs.signals.signaller import Signaller
from app.runs.storage.store import RunStore
from app.runs.tracing.interface import Tracing
from app.senders.delivery import Claim


@dataclass(frozen=True)
class Admitted:
    run_id: str
    duplicate: bool


@dataclass(eq=False)
class _Request:
    run: Run
    claim: Claim | None


@dataclass(frozen=True)
class Admission:
    """Claims the delivery's key, then writes the run under the id that the claim holds.

    The run's insert alone decides what is a duplicate. So a crash between the two writes hides nothing: the sender's
    retry finds the claim and writes the missing run.
    """

    runs: RunStore
    claims: ClaimStore
    capacity: Capacity
    signaller: Signaller
    tracing: Tracing
    preparation: Preparation
    shadow: bool

    @cached_property
    def _batches(self) -> Batcher[_Request, Admitted]:
        return Batcher(self._admit_all)

    async def admit(self, run: Run, claim: Claim | None = None) -> Admitted:
        """Returns once the run is on disk."""
        if self.shadow and not run.state.finished:
            run = await self._as_shadow(run)
        with self.tracing.admission(run) as traceparent:
            return await self._batches.submit(_Request(traced(run, traceparent), claim))

    async def duplicate(self, run: Run, claim: Claim) -> Admitted | None:
        """What `admit` would answer, if the delivery already has a run."""
        request = _Request(run, claim)
        return (await self._duplicates_among([request])).get(request)

    async def _as_shadow(self, run: Run) -> Run:
        """Finished before it is stored, so that it never joins a queue and no worker can start it."""
        verdict = "Shadow mode: no agent was called."
        try:
            run = await self.preparation.preview(run)
            verdict += f" {run.error}" if run.error else ""
        except BadRequest as problem:
            verdict += f" The run would have failed: {problem}"
        return finish(run, State.SKIPPED, Reason.SHADOW, verdict, now())

    async def _admit_all(self, requests: list[_Request]) -> list[Admitted | Exception]:
        """Each round stores the runs that fit the known counts. For the rest, the next round recounts the queues."""
        results: dict[_Request, Admitted | Exception] = {}
        refused: dict[_Request, OverCapacity] = {}
        undecided, counted = requests, set[Quota]()
        while undecided:
            if counted:
                await promptly(self.capacity.recount(counted, [request.run for request in undecided]))
            doubts: dict[_Request, set[Quota]] = {}
            for request in undecided:
                try:
                    doubts[request] = self._take_room(request.run, counted)
                except OverCapacity as refusal:
                    refused[request] = refusal
            results |= await self._record([request for request, quotas in doubts.items() if not quotas])
            undecided = [request for request, quotas in doubts.items() if quotas]
            counted = counted.union(*doubts.values())
        results |= refused | await promptly(self._duplicates_among(list(refused)))
        return [results[request] for request in requests]

    def _take_room(self, run: Run, just_counted: set[Quota]) -> set[Quota]:
        # Schedules and fallbacks bound their own runs, and have nobody to tell "try again".
        if run.origin.trigger in ("schedule", "fallback") and not run.origin.backfilled:
            return set()
        return self.capacity.take(run, just_counted)

    async def _record(self, requests: list[_Request]) -> dict[_Request, Admitted]:
        holders = await promptly(self.claims.claim([(each.claim, each.run.run_id) for each in requests if each.claim]))
        for request in requests:
            if request.claim:
                key = request.claim.key
                request.run = claimed(request.run, key, holders.get(key, request.run.run_id))
        writing = asyncio.create_task(promptly(self.runs.insert([request.run for request in requests])))
        # A claim that was free shows that the run is no duplicate.
        lone = len(requests) == 1 and requests[0].claim and not holders and requests[0].run.in_queue
        sent = lone and self.signaller.deliver_early(requests[0].run, writing)
        present = await writing
        for index, request in enumerate(requests):
            if index not in present and request.run.in_queue and not sent:
                self.signaller.deliver(request.run)
        return {request: Admitted(request.run.run_id, index in present) for index, request in enumerate(requests)}

    async def _duplicates_among(self, refused: list[_Request]) -> dict[_Request, Admitted]:
        """A duplicate needs no room, so it is answered as one even when the queue is full."""
        if not refused:
            return {}
        holders = await self.claims.holders([request.claim.key for request in refused if request.claim])
        ids = {each: holders.get(each.claim.key, "") if each.claim else each.run.run_id for each in refused}
        recorded = await self.runs.on_disk(ids.values())
        return {request: Admitted(run_id, duplicate=True) for request, run_id in ids.items() if run_id in recorded}
