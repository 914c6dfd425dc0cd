import asyncio

import pytest

from app.kit.concurrency.batching import LARGEST_BATCH, TRICKLE, Batcher, Cohorts


class Doubler:
    """Holds each batch until `proceed` is set. A negative item is refused alone, and a zero fails its batch."""

    def __init__(self):
        self.batches = []
        self.busy, self.proceed = asyncio.Event(), asyncio.Event()
        self.submit = Batcher(self._handle).submit

    async def _handle(self, items):
        self.batches.append(items)
        self.busy.set()
        await self.proceed.wait()
        if 0 in items:
            raise ConnectionError
        return [ValueError(item) if item < 0 else 2 * item for item in items]

    async def queue(self, first, *later):
        """Returns once `first` is being handled and the others wait behind it."""
        callers = [asyncio.create_task(self.submit(first))]
        await self.busy.wait()
        callers += [asyncio.create_task(self.submit(item)) for item in later]
        await asyncio.sleep(0)
        return callers

    async def release(self, callers):
        self.proceed.set()
        return await asyncio.gather(*callers, return_exceptions=True)


@pytest.fixture
def doubler():
    return Doubler()


async def test_a_lone_item_goes_at_once_and_what_arrives_meanwhile_forms_the_next_batch(doubler):
    assert await doubler.release(await doubler.queue(1, 2, 3, 4)) == [2, 4, 6, 8]
    assert doubler.batches == [[1], [2, 3, 4]]


async def test_a_flood_is_cut_into_batches_in_the_order_of_arrival(doubler):
    items = range(1, 2 * LARGEST_BATCH + 3)
    assert await doubler.release(await doubler.queue(*items)) == [2 * item for item in items]
    assert [len(batch) for batch in doubler.batches] == [1, LARGEST_BATCH, LARGEST_BATCH, 1]
    assert [item for batch in doubler.batches for item in batch] == list(items)


async def test_a_refusal_reaches_only_its_own_caller(doubler):
    first, second, refused, last = await doubler.release(await doubler.queue(1, 2, -3, 4))
    assert (first, second, last) == (2, 4, 8)
    assert isinstance(refused, ValueError)


async def test_a_failure_reaches_those_who_wait_at_once_and_the_next_item_starts_afresh(doubler):
    results = await doubler.release(await doubler.queue(0, 1, 2))
    assert [type(result) for result in results] == [ConnectionError] * 3
    assert await doubler.submit(5) == 10
    assert doubler.batches == [[0], [5]]


async def test_a_caller_who_gives_up_takes_its_item_along_and_disturbs_nobody(doubler):
    in_hand, waiting, patient = await doubler.queue(1, 2, 3)
    in_hand.cancel()
    waiting.cancel()
    await asyncio.wait([in_hand, waiting])
    assert await doubler.release([patient]) == [6]
    assert doubler.batches == [[1], [3]]


async def test_only_a_trickle_is_held_back_to_form_a_cohort():
    cohorts = Cohorts(seconds=10**9)
    callers = [asyncio.create_task(cohorts.join()) for _ in range(TRICKLE + 2)]
    await asyncio.sleep(0)
    assert [caller.done() for caller in callers] == [True] * TRICKLE + [False] * 2
    for caller in callers:
        caller.cancel()
