"""How soon one owner's run starts while another floods the service to its limits."""

import asyncio
import itertools
import statistics
import time
from collections import Counter

from app.runs.signals.signaller import BURST_SECONDS
from benchmarks import bodies
from benchmarks.harness import CONNECTIONS, TimedAgent, in_parallel, running_service, until
from benchmarks.report import figure, note

AGENT_SECONDS = 5
TARGET_SECONDS = 1


async def run(tasks=40, seconds=15):
    async with running_service() as bench:
        body, agent, statuses = bodies.body(8000), TimedAgent(), Counter()
        flooded = await bench.create_tasks(tasks, TimedAgent(AGENT_SECONDS), owners=1)
        (bystander,) = await bench.create_tasks(1, agent, owners=1)

        async def send(task):
            statuses.update([await bench.deliver(task, body)])

        async with asyncio.TaskGroup() as group:
            flood = group.create_task(in_parallel(send, itertools.cycle(flooded)))
            await until(lambda: statuses[429], "the flood to reach its limit")
            waits, end = [], time.time() + seconds
            while time.time() < end:
                waits.append(await bench.time_to_agent(bystander, body, agent))
                await asyncio.sleep(BURST_SECONDS)
            flood.cancel()

        note(
            f"The flood: {CONNECTIONS} connections to {tasks} tasks with {AGENT_SECONDS}-second agents; "
            f"{statuses[202]:,} accepted, {statuses[429]:,} refused."
        )
        figure(f"the other owner's wait, median of {len(waits)}", f"{statistics.median(waits):.2f} s")
        figure("the worst", f"{max(waits):.2f} s", f"within {TARGET_SECONDS} s", max(waits) <= TARGET_SECONDS)
