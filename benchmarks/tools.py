"""The time for a round of model and tool, and the tool calls a second of many runs together."""

import asyncio
import tempfile
import time
from pathlib import Path

import yaml

from benchmarks.harness import running_service
from benchmarks.report import figure, note
from tests.support.scripted import calls_tools, completes
from tests.support.tool_agents import running_tool_agents
from tests.support.users import GITHUB

ROUNDS = 20
RESULT_BYTES = 2000


async def run(tasks=20):
    note(f"{ROUNDS} rounds a run, a read and a write in turn, with {RESULT_BYTES:,} bytes each way. An instant model.")
    with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
        async with running_tool_agents(Path(folder)) as agents:
            file = yaml.safe_load(agents.file.read_text())
            file["agents"]["note-taker"]["max_tool_calls"] = ROUNDS
            agents.file.write_text(yaml.safe_dump(file))
            async with running_service(**agents.settings) as bench:
                await _time(bench, agents, 1)  # imports the libraries, and opens the connections
                figure("a round, with one run alone", f"{1000 * await _time(bench, agents, 1) / ROUNDS:.1f} ms")
                figure(
                    f"tool calls/s, {tasks} runs together", f"{tasks * ROUNDS / await _time(bench, agents, tasks):.0f}"
                )


async def _time(bench, agents, runs):
    """From sending the deliveries until the model is shown the last result."""
    scripts, ends = [agents.script() for _ in range(runs)], []

    async def answers(wire):
        ends.append(time.time())
        await completes("Done.")(wire)

    for script in scripts:
        calls = [script.call(tool, "x" * RESULT_BYTES) for tool in ("get_note", "add_note") * (ROUNDS // 2)]
        script.plays(*map(calls_tools, calls), answers)
    tasks = [await bench.deployment.user().create(GITHUB, **script.fields) for script in scripts]
    await bench.quiet()
    began = time.time()
    await asyncio.gather(*(bench.deliver(task, b"{}") for task in tasks))
    await bench.drained()
    assert [len(script.received) for script in scripts] == [ROUNDS] * runs, "A call was missed or repeated"
    return max(ends) - began
