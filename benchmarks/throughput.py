"""Deliveries accepted and runs finished each second, and the time from a delivery to its agent when idle."""

import asyncio
import statistics
import time
from typing import NamedTuple

from app.kit.settings import Settings
from app.runs.signals.signaller import BURST_SECONDS
from benchmarks import bodies
from benchmarks.harness import CONNECTIONS, TimedAgent, running_service
from benchmarks.report import figure, note

OWNERS = 10
IDLE_SAMPLES = 15


class Shape(NamedTuple):
    tasks: int
    size: int

    def __repr__(self):
        return f"{self.tasks}x{self.size}"


SHAPES = (Shape(40, 8000), Shape(5, 8000), Shape(200, 8000), Shape(40, 300), Shape(40, 200_000))


def shape(text):
    tasks, size = map(int, text.split("x"))
    if min(tasks, size) < 1:
        raise ValueError(text)
    return Shape(tasks, size)


async def run(shapes=SHAPES, deliveries=1000):
    note(f"An instant agent, {CONNECTIONS} connections. Runs go on during the burst, and are timed from its start.")
    async with running_service() as bench:
        first = None
        for each in shapes:
            figures = await measure(bench, each, min(deliveries, room_for(each)))
            names = ("accepted/s", "runs/s", "delivery to agent when idle, median ms")
            for index, (name, value) in enumerate(zip(names, figures, strict=True)):
                figure(name, f"{value:.0f} ({value / first[index]:.2f}x the first)" if first else f"{value:.0f}")
            first = first or figures


def room_for(shape):
    """The largest burst that the default limits take whole, even if no run finishes meanwhile."""
    default = Settings.model_construct()
    owners = min(OWNERS, shape.tasks)
    return min(
        default.webhook_max_pending_per_task * shape.tasks,
        default.webhook_max_pending_per_owner * owners,
        default.webhook_max_pending_payload_bytes_global // shape.size // (2 if owners == 1 else 1),
    )


async def measure(bench, shape, deliveries):
    note(f"{shape.tasks} tasks, {deliveries} deliveries of {shape.size:,} bytes:")
    agent, body = TimedAgent(), bodies.body(shape.size)
    tasks = await bench.create_tasks(shape.tasks, agent, owners=OWNERS)
    await bench.burst(tasks, body, len(tasks))  # so that secrets and tokens are cached, as in a service at work
    await bench.drained()

    waits = []
    await asyncio.sleep(BURST_SECONDS)
    for sample in range(IDLE_SAMPLES):
        waits.append(await bench.time_to_agent(tasks[sample % len(tasks)], body, agent))
        await asyncio.sleep(max(0.2, BURST_SECONDS / len(tasks)))

    calls, began, cpu = len(agent.starts), time.time(), bench.cpu_seconds()
    accepted = await bench.burst(tasks, body, deliveries)
    sent = time.time()
    await agent.called(calls + accepted)
    await bench.drained()
    finished = time.time()
    bench.report_cpu("a delivery and its run", cpu, accepted)
    assert accepted == deliveries, f"{deliveries - accepted} deliveries were refused"
    assert not await bench.database.autonomous_runs.find_one({"state": {"$ne": "success"}}), "A run did not succeed"
    return accepted / (sent - began), accepted / (finished - began), 1000 * statistics.median(waits)
