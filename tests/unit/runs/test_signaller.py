import asyncio

import pytest

from app.definitions.tasks.models import Task
from app.kit.concurrency.background import Background
from app.runs.drafts import manual_run
from app.runs.signals import signaller
from app.runs.signals.signaller import BURST_SECONDS, SMALL_BURST, Signaller
from tests.support.users import task_body
from workflows.messages import Signal


class Tasks:
    """Stands in for Temporal, MongoDB and the clock. No run ends until `finish`, and no batch is ever due."""

    def __init__(self):
        self.background, self.time = Background(), 1000.0
        self.signaller = Signaller(self, self, self.background)
        self.queued, self.sent, self.reads = {}, [], 0

    async def deliver(self, task_id="a", after=0.01):
        self.time += after
        run = manual_run(Task(id=task_id, **task_body()), "someone")
        self.queued[run.run_id] = task_id
        self.signaller.deliver(run)
        await asyncio.sleep(0)  # one turn of the loop, in which whatever is sent at once is sent
        return run.run_id

    def finish(self):
        self.queued.clear()

    async def deliver_to_idle(self, task_id, run_ids):
        await self.signal(task_id, Signal.DELIVERY, run_ids)
        return list(self.queued.values()).count(task_id) == 1

    async def signal(self, task_id, signal, run_ids):
        self.sent.append((signal, run_ids))

    async def existing(self, run_ids, in_queue):
        self.reads += 1
        return self.queued.keys() & run_ids


@pytest.fixture
async def tasks(monkeypatch):
    tasks = Tasks()
    monkeypatch.setattr(signaller, "monotonic", lambda: tasks.time)
    monkeypatch.setattr(signaller, "BATCH_SECONDS", 3600)
    yield tasks
    await tasks.background.aclose()


@pytest.mark.parametrize("gap", [0.01, 2 * BURST_SECONDS])
async def test_each_run_of_a_small_burst_is_sent_at_once_and_without_a_read(tasks, gap):
    for _ in range(5):
        runs = [await tasks.deliver(after=gap) for _ in range(5)]
        assert (tasks.sent[-5:], tasks.reads) == ([(Signal.DELIVERY, [run]) for run in runs], 0)
        tasks.finish()
        tasks.time += BURST_SECONDS


async def test_a_large_burst_costs_each_task_one_message_before_its_batch(tasks):
    for task_id in [str(number) for number in range(40)] * 5:
        await tasks.deliver(task_id, after=0.001)
    assert len(tasks.sent) == 40


async def test_a_queue_that_grows_slowly_becomes_a_backlog_too(tasks):
    for _ in range(100):
        await tasks.deliver(after=2 * BURST_SECONDS)
    assert len(tasks.sent) == 1 + SMALL_BURST


async def test_a_change_to_a_run_does_not_pass_its_delivery(tasks):
    *_, run = [await tasks.deliver() for _ in range(2 * SMALL_BURST)]
    tasks.signaller.signal("a", Signal.RUN_CANCELLED, run)
    await asyncio.sleep(0)
    (first, delivered), second = tasks.sent[-2:]
    assert (first, delivered[-1], second) == (Signal.DELIVERY, run, (Signal.RUN_CANCELLED, [run]))


@pytest.mark.parametrize(
    ("idle", "written", "again"), [(True, True, False), (True, False, True), (False, True, True), (False, False, True)]
)
async def test_an_early_run_is_followed_by_a_refresh_if_it_may_have_been_missed(tasks, idle, written, again):
    run, writing = manual_run(Task(id="a", **task_body()), "someone"), asyncio.Future()
    tasks.queued = {run.run_id: "a"} | ({} if idle else {"from another replica": "a"})
    assert tasks.signaller.deliver_early(run, writing)
    if not written:
        await asyncio.sleep(0)
        assert tasks.sent == [(Signal.DELIVERY, [run.run_id])]
    writing.set_result(None)
    for _ in range(5):
        await asyncio.sleep(0)
    assert tasks.sent == [(Signal.DELIVERY, [run.run_id]), *[(Signal.REFRESH, [])] * again]


async def test_a_run_that_is_probably_behind_another_is_not_sent_early(tasks):
    await tasks.deliver()
    assert not tasks.signaller.deliver_early(manual_run(Task(id="a", **task_body()), "someone"), asyncio.Future())
