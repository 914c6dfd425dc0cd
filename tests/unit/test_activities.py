"""When a dispatch's activity stops going on through a backlog. Its clock moves only as each run says."""

import asyncio
from types import SimpleNamespace

import pytest
from temporalio.common import RawValue
from temporalio.testing import ActivityEnvironment

from activities import handlers
from workflows.messages import Dispatch, QueueSnapshot


class EndlessBacklog:
    """In place of the queues and the dispatcher. Each run waits, and then makes a call that succeeds."""

    def __init__(self, waiting, calling):
        self.waiting, self.calling = waiting, calling
        self.seconds, self.taken = 0, 0

    @property
    def head(self):
        return Dispatch("task", str(self.taken), "call_agent")

    async def read(self, task_id, **_):
        return QueueSnapshot(due=[self.head])

    async def take(self, dispatch):
        await asyncio.sleep(0.001)
        self.taken += 1
        self.seconds += self.waiting + self.calling
        run = SimpleNamespace(attempts=[SimpleNamespace(running_seconds=self.calling)])
        return SimpleNamespace(action=dispatch.action, after=run, outcome="success", answered=True, failed=False)


def dispatch(environment, backlog, monkeypatch):
    monkeypatch.setattr(handlers, "monotonic", lambda: backlog.seconds)
    activities = handlers.Activities(backlog, backlog, None, None, None, None)
    return environment.run(activities.dispatch, [RawValue(environment.payload_converter.to_payload(backlog.head))])


@pytest.mark.parametrize(
    ("waiting", "calling", "runs"), [(0, 1, 1), (0, 0.25, 4), (1, 0.25, 4), (2, 0.01, 5), (10, 0.01, 1)]
)
async def test_it_stops_after_a_second_of_calls_or_ten_in_all(monkeypatch, waiting, calling, runs):
    backlog = EndlessBacklog(waiting, calling)
    result = await dispatch(ActivityEnvironment(), backlog, monkeypatch)
    assert (backlog.taken, result.queue.due) == (runs, [backlog.head])


async def test_it_heartbeats_though_no_one_run_lasts_long_and_stops_at_a_shutdown(monkeypatch):
    monkeypatch.setattr(handlers, "HEARTBEAT_SECONDS", 0.02)
    environment, backlog, heard = ActivityEnvironment(), EndlessBacklog(0, 0), []
    environment.on_heartbeat = lambda summary: (heard.append(summary), environment.worker_shutdown())
    await dispatch(environment, backlog, monkeypatch)
    assert heard[0].startswith("step 1, attempt 1, run ")
