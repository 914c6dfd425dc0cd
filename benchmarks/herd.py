"""How late cron tasks start when they are all due in the same second."""

import asyncio
import statistics
import time
from contextlib import suppress
from datetime import UTC, datetime

from benchmarks.harness import TimedAgent, running_service
from benchmarks.report import figure, note

OWNERS = 50
TARGET_SECONDS = 30
GIVE_UP_SECONDS = 180
MARGIN = 1.3


def daily_at(moment):
    return {"type": "cron", "schedule": f"{datetime.fromtimestamp(moment, UTC):%S %M %H} * * ?"}


async def run(tasks=1000):
    async with running_service() as bench:
        # The time must be chosen before the tasks are made, so a trial with others shows how long that will take.
        trial, began = max(1, tasks // 10), time.time()
        await bench.create_tasks(trial, TimedAgent(), owners=OWNERS, trigger=daily_at(began - 3600))
        due = int(time.time() + MARGIN * (time.time() - began) * tasks / trial + 3)
        note(f"{tasks:,} tasks of {min(tasks, OWNERS)} owners, an instant agent. Due in {due - time.time():.0f} s.")

        agent = TimedAgent()
        await bench.create_tasks(tasks, agent, owners=OWNERS, trigger=daily_at(due))
        assert time.time() < due, "The tasks came due while they were being made. Is the machine busy?"
        await asyncio.sleep(due - time.time())
        cpu = bench.cpu_seconds()
        with suppress(TimeoutError):
            await agent.called(tasks, GIVE_UP_SECONDS)
        bench.report_cpu("a fire and its run", cpu, tasks)

        late = [start - due for start in agent.starts]
        figure("started", f"{len(late):,} of {tasks:,}", "all", len(late) == tasks)
        if late:
            figure("median lateness", f"{statistics.median(late):.1f} s")
            in_time = len(late) == tasks and max(late) <= TARGET_SECONDS
            figure("worst lateness", f"{max(late):.1f} s", f"within {TARGET_SECONDS} s", in_time)
