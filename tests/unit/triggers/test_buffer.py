import asyncio
from contextlib import aclosing

import pytest
from pymongo.errors import AutoReconnect, WriteError

from app.kit.errors import Unavailable
from app.triggers.webhooks.buffer import REQUEST_BYTES, DeliveryBuffer, seconds_to_answer
from tests.support.deliveries import delivery
from tests.support.waiting import eventually

EMPTY = delivery(body=b"")


class Storage:
    def __init__(self, **limits):
        self.down, self.failures, self.stored, self.lost = True, 0, [], []
        self.buffer = DeliveryBuffer(lambda task_id, _: self.lost.append(task_id), **limits)

    async def send(self, task_id, name, verified=True):
        async def write():
            if self.down:
                self.failures += 1
                raise AutoReconnect
            self.stored.append(name)

        sending = asyncio.create_task(
            self.buffer.serve(task_id, EMPTY, lambda entry: entry.retry(write), verified=verified)
        )
        await asyncio.sleep(0)
        return sending

    async def aclose(self):
        self.down = False
        await self.buffer.aclose()


async def refused(sendings):
    return [isinstance(each, Unavailable) for each in await asyncio.gather(*sendings, return_exceptions=True)]


async def test_a_new_delivery_passes_none_that_is_being_retried_but_for_another_tasks():
    async with aclosing(storage := Storage()):
        sendings = [await storage.send("a", number) for number in range(20)]
        await eventually(lambda: storage.failures)
        storage.down = False
        sendings += [await storage.send("a", 20), await storage.send("b", "other")]
        await asyncio.gather(*sendings)
    assert [name for name in storage.stored if name != "other"] == list(range(21))
    assert storage.stored.index("other") < storage.stored.index(20)


async def test_when_it_is_full_strangers_give_way_and_then_the_task_with_the_most():
    async with aclosing(storage := Storage(most_bytes=4 * REQUEST_BYTES)):
        strangers = [await storage.send(f"guess-{number}", "junk", verified=False) for number in range(6)]
        noisy = [await storage.send("noisy", number) for number in range(5)]
        quiet = [await storage.send("quiet", "wanted")]
    assert await refused(strangers + noisy + quiet) == [True] * 6 + [False, False, False, True, True, False]
    assert (set(storage.stored), storage.lost) == ({0, 1, 2, "wanted"}, ["noisy", "noisy"])


async def test_a_delivery_is_given_up_in_the_end_and_its_owner_is_told():
    storage = Storage(retry_seconds=0.3)
    assert await refused([await storage.send("a", 1), await storage.send("b", 2, verified=False)]) == [True, True]
    await storage.buffer.aclose()
    assert storage.lost == ["a"]


async def test_a_failure_that_is_no_outage_is_not_tried_again():
    async def write():
        raise WriteError("refused")

    with pytest.raises(WriteError):
        await Storage().buffer.serve("a", EMPTY, lambda entry: entry.retry(write))


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        (["X-Slack-Signature"], 2.5),
        (["X-PagerDuty-Signature"], 4.5),
        (["X-Hub-Signature-256"], 9.5),
        (["X-Gitlab-Event", "webhook-signature"], 9.5),
        (["svix-signature"], 14.5),
    ],
)
def test_a_sender_is_answered_just_before_it_gives_up(headers, seconds):
    assert seconds_to_answer(delivery(dict.fromkeys(headers, "x"))) == seconds


async def test_deliveries_that_arrive_as_a_stall_is_noticed_keep_their_order():
    buffer, stored, failures = DeliveryBuffer(record_loss=None), [], [asyncio.Event(), asyncio.Event()]

    async def send(number, failure=None):
        pending, arrived = [failure] if failure else [], asyncio.Event()

        async def write():
            if pending:
                await pending.pop().wait()
                raise AutoReconnect
            stored.append(number)

        async def store(entry):
            arrived.set()
            await entry.retry(write)

        sendings.append(asyncio.create_task(buffer.serve("a", EMPTY, store)))
        await arrived.wait()

    sendings = []
    for number, failure in enumerate(failures):
        await send(number, failure)
    for number, failure in enumerate(failures, 2):
        failure.set()
        await send(number)
    await asyncio.gather(*sendings)
    assert stored == [0, 1, 2, 3]
