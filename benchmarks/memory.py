"""Resident memory of the API and the worker with full queues, and its trend while runs keep passing through."""

import asyncio
import itertools
import math
import statistics
import time
from functools import partial

import psutil

from app.kit.settings import Settings
from benchmarks import bodies
from benchmarks.harness import TimedAgent, in_parallel, running_service
from benchmarks.report import figure, note

AGENT_SECONDS = 5  # quick enough for every workflow to fill its history, which a worker caches, and start another
OWNERS = 10
DELIVERIES_A_TASK = 25
TARGET_MB = 250


def resident_mb(process):
    parent = psutil.Process(process.pid)
    return sum(each.memory_info().rss for each in (parent, *parent.children(recursive=True))) / 1e6


async def run(deliveries=5000, seconds=600):
    default = Settings.model_construct()
    # At this size the limits on runs and on bytes are reached together.
    body = bodies.body(default.webhook_max_pending_payload_bytes_global // default.webhook_max_pending_global)
    async with running_service() as bench:
        agent = TimedAgent(AGENT_SECONDS)
        tasks = await bench.create_tasks(math.ceil(deliveries / DELIVERIES_A_TASK), agent, owners=OWNERS)
        accepted = await bench.burst(tasks, body, deliveries)

        in_turn, times, sizes = itertools.cycle(tasks), [], {name: [] for name in bench.service}
        began = time.time()
        while len(times) < 3 or times[-1] < seconds:
            waiting = await bench.database.autonomous_runs.count_documents({"in_line": True})
            missing = itertools.islice(in_turn, max(0, deliveries - waiting))
            accepted += (await in_parallel(partial(bench.deliver, body=body), missing)).count(202)
            times.append(time.time() - began)
            for name, process in bench.service.items():
                sizes[name].append(resident_mb(process))
            await asyncio.sleep(2)

        note(
            f"{len(tasks)} tasks kept at {deliveries:,} deliveries of {len(body):,} bytes for {seconds} s "
            f"({waiting:,} queued at the end); {accepted:,} accepted, {len(agent.starts):,} runs started."
        )
        warm = len(times) // 3
        for name, series in sizes.items():
            figure(f"{name}, peak", f"{max(series):.0f} MB", f"under {TARGET_MB} MB", max(series) < TARGET_MB)
            # Workflows continue as new at about the same time, so the size is a sawtooth, which a slope can misjudge.
            thirds = series[:warm], series[warm : 2 * warm], series[2 * warm :]
            figure(f"{name}, peak of each third", f"{', '.join(f'{max(each):.0f}' for each in thirds)} MB", "flat")
            slope = statistics.linear_regression(times[warm:], series[warm:]).slope
            figure(f"{name}, trend after the first third", f"{60 * slope:+.2f} MB a minute", "flat")
