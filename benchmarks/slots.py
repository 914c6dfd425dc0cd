"""The share of slots that are busy when agents are slow and the backlog is deep."""

import asyncio
import math
import time

from benchmarks import bodies
from benchmarks.harness import TimedAgent, running_service
from benchmarks.report import figure, note

AGENT_SECONDS = 5
OWNERS = 10
TARGET = 0.9


async def run(slots=100, seconds=30):
    async with running_service(WEBHOOK_MAX_CONCURRENT_GLOBAL=str(slots)) as bench:
        agent = TimedAgent(AGENT_SECONDS)
        tasks = await bench.create_tasks(2 * slots, agent, owners=max(OWNERS, slots // OWNERS))
        # Enough for the window, for what runs before it, and for every task to have some left at its end.
        backlog = await bench.burst(tasks, bodies.body(8000), slots * (math.ceil(seconds / AGENT_SECONDS) + 9))
        note(f"{slots} slots, {len(tasks)} tasks, {backlog:,} runs of {AGENT_SECONDS} s; watched for {seconds} s.")

        await agent.called(slots)
        opens = time.time()
        closes = opens + seconds
        await asyncio.sleep(seconds)
        assert backlog - len(agent.starts) >= slots, "The backlog ran low"
        busy = sum(max(0, min(start + AGENT_SECONDS, closes) - max(start, opens)) for start in agent.starts)
        share = busy / (slots * seconds)
        figure("slots with an agent call open", f"{share:.1%}", f"at least {TARGET:.0%}", share >= TARGET)
