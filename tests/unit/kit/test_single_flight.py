import asyncio
import gc

import pytest

from app.kit.concurrency.batching import SingleFlight


class Gate:
    """A call that counts its starts and ends when it is told to."""

    def __init__(self, failure=None):
        self.calls = 0
        self.started = asyncio.Event()
        self.opened = asyncio.Event()
        self.failure = failure

    async def __call__(self):
        self.calls += 1
        number = self.calls
        self.started.set()
        await self.opened.wait()
        if self.failure:
            raise self.failure()
        return number


async def waiters(flights, gate, *keys):
    tasks = [asyncio.create_task(flights.run(key, gate)) for key in keys]
    await gate.started.wait()
    return tasks


async def test_callers_share_one_call_for_each_key():
    gate = Gate()
    tasks = await waiters(SingleFlight(), gate, "a", "b", "a", "b")
    gate.opened.set()
    assert await asyncio.gather(*tasks) == [1, 2, 1, 2]


async def test_cancelling_the_first_caller_does_not_fail_the_others():
    gate = Gate()
    first, second = await waiters(SingleFlight(), gate, "a", "a")
    first.cancel()
    await asyncio.wait([first])
    gate.opened.set()
    assert await second == 1


async def test_a_failure_reaches_every_waiter_and_is_not_remembered():
    flights, gate = SingleFlight(), Gate(LookupError)
    tasks = await waiters(flights, gate, "a", "a")
    gate.opened.set()
    for task in tasks:
        with pytest.raises(LookupError):
            await task
    gate.failure = None
    assert await flights.run("a", gate) == 2


async def test_a_failure_that_nobody_waits_for_is_not_logged(caplog):
    gate = Gate(LookupError)
    (only,) = await waiters(SingleFlight(), gate, "a")
    only.cancel()
    await asyncio.wait([only])
    del only
    gate.opened.set()
    for _ in range(3):
        await asyncio.sleep(0)
    gc.collect()
    assert "LookupError" not in caplog.text
