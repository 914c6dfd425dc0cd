"""What each step of a playbook and each item of a list costs, and how long a list takes when done side by side."""

from datetime import datetime

from benchmarks.harness import TimedAgent, running_service
from benchmarks.report import figure, note
from tests.support.users import GITHUB

AGENT_SECONDS = 3
AT_ONCE = 20
TARGET_SECONDS = 4
MOST_GROWTH = 1.5  # of the time for each, from the small size to the large


async def run():
    async with running_service() as bench:
        note("From when a run is queued until it ends. Except in the last figure, the agent answers at once.")
        await _time(bench, [_for_each(AT_ONCE)], AT_ONCE)  # starts the sandbox, and opens the connections
        _compare("step", {count: await _time(bench, ["Go on."] * count) for count in (5, 20)})
        for parallel in (1, AT_ONCE):
            times = {count: await _time(bench, [_for_each(parallel)], count) for count in (100, 500)}
            _compare("item", times, f", {parallel} at once")
        seconds = await _time(bench, [_for_each(AT_ONCE)], AT_ONCE, AGENT_SECONDS)
        what = f"{AT_ONCE} items of {AGENT_SECONDS} s, all at once"
        figure(what, f"{seconds:.2f} s", f"under {TARGET_SECONDS} s", seconds < TARGET_SECONDS)


def _for_each(parallel):
    return {
        "for_each": "payload.items",
        "max_parallel": parallel,
        "prompt": "Look at {{ item.name }} for {{ payload.team }}.",
    }


async def _time(bench, steps, items=0, agent_seconds=0):
    owner, agent = bench.deployment.user(), TimedAgent(agent_seconds)
    task = await owner.create(GITHUB, agent, playbook=await owner.publish(*steps))
    await bench.quiet()
    run_id = await task.accept(
        {"team": "shop", "items": [{"name": f"acme/service-{number}"} for number in range(items)]}
    )
    await agent.called(items or len(steps))
    await bench.drained()
    ended = await owner.run_in(run_id, "success")
    assert len(agent.starts) == (items or len(steps))
    return (datetime.fromisoformat(ended["finished_at"]) - datetime.fromisoformat(ended["queued_at"])).total_seconds()


def _compare(noun, times, detail=""):
    small, large = (seconds / count for count, seconds in times.items())
    for count, seconds in times.items():
        figure(f"{count} {noun}s{detail}", f"{seconds:.2f} s, {1000 * seconds / count:.1f} ms each")
    figure(
        f"growth in the time for each {noun}",
        f"{large / small:.2f}x",
        f"at most {MOST_GROWTH}x",
        large / small <= MOST_GROWTH,
    )
