"""A worker is lost, or told to stop, half-way through a list."""

import asyncio
import os
import signal

import pytest

from tests.support.agent import ByMessage, held, says
from tests.support.items import counts_of, start_over
from tests.support.named_agents import running_named_agents
from tests.support.relay import Relay
from tests.support.waiting import eventually

ITEMS = ["a", "b", "hold c", "hold d", "e", "f"]


async def stopped_in_tool(owner, agents, tool):
    """A run that has done two items, is in the calls of two, and has two to go."""
    model = agents.script()
    name, arguments = model.call(tool, "{{ item }}")
    step = {"tool": name, "arguments": arguments, "dynamic_agent_id": "note-taker", "max_parallel": 2}
    _, run_id = await start_over(owner, ITEMS, step)
    await eventually(lambda: len(model.made) == 4)
    return run_id, lambda: sorted(call.arguments["text"].removesuffix(f" {model.mark}") for call in model.received)


async def stopped_in_agent(owner, gate):
    replies = [ByMessage(lambda item: held(gate) if item.startswith("hold") else says("Done."))]
    task, run_id = await start_over(owner, ITEMS, {"prompt": "{{ item }}", "max_parallel": 2}, replies=replies)
    await task.called(4)
    return run_id, lambda: sorted(call.message for call in task.calls)


@pytest.mark.parametrize("harm", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
async def test_a_lost_worker_repeats_no_item_that_was_done_and_no_write(harm, servers, launch, tool_agents):
    service = await launch(workers=0, **tool_agents.settings)
    owner, gate = service.user(), tool_agents.tools.release
    async with Relay(servers.temporal_address).serving() as temporal:  # or its open polls would swallow the next tasks
        victim = await service.add_worker(TEMPORAL_ADDRESS=temporal.address)
        reading, read = await stopped_in_tool(owner, tool_agents, "get_note")
        writing, written = await stopped_in_tool(owner, tool_agents, "add_note")
        asking, asked = await stopped_in_agent(owner, gate)
        os.kill(victim.pid, harm)
    gate.set()
    await service.add_worker()

    run = await owner.run_in(reading, "success")
    assert [str(item) in str(each) for item, each in zip(ITEMS, run["steps"][0]["output"], strict=True)] == [True] * 6
    for run_id in (writing, asking):
        assert (await owner.run_in(run_id, "needs_review"))["error"].endswith("Also to review: item 4.")
        assert await counts_of(owner, run_id) == {"success": 2, "needs_review": 2, "queued": 2}
    if harm is signal.SIGSTOP:  # it wakes to the replies that it was waiting for
        os.kill(victim.pid, signal.SIGCONT)
        await victim.stop()

    for state in ("needs_review", "success"):
        await owner.post(f"/runs/{writing}/resume", {"outcome": "happened"})
        await owner.run_in(writing, state)
    await owner.post(f"/runs/{asking}/resume")
    await owner.run_in(asking, "success")
    assert written() == sorted(ITEMS)
    assert read() == asked() == sorted([*ITEMS, "hold c", "hold d"])
    assert not await service.database.autonomous_runs.find_one({"lease": {"$exists": True}})


async def test_a_worker_that_is_told_to_stop_ends_its_items_and_leaves_the_rest_to_another(launch, tool_agents):
    service = await launch(WORKER_DRAIN_SECONDS="80", **tool_agents.settings)
    owner, gate = service.user(), tool_agents.tools.release
    runs = [await stopped_in_tool(owner, tool_agents, "add_note"), await stopped_in_agent(owner, gate)]

    stopping = asyncio.create_task(service.workers[0].stop())
    await eventually(lambda: "worker_draining" in service.logs())
    gate.set()
    await stopping
    for run_id, _ in runs:
        assert await counts_of(owner, run_id) == {"success": 4, "queued": 2}

    await service.add_worker()
    for run_id, made in runs:
        assert (len((await owner.run_in(run_id, "success"))["attempts"]), made()) == (1, sorted(ITEMS))


async def test_a2a_tasks_that_outlast_a_workers_drain_are_seen_through_by_another(launch, tmp_path):
    async with running_named_agents(tmp_path) as agents:
        service = await launch(**agents.settings)
        step = {"prompt": "{{ item }}", "max_parallel": 2, "dynamic_agent_id": "sdk-agent"}
        _, run_id = await start_over(owner := service.user(), ["wait 1", "wait 2", "chat"], step)

        async def both_copied():
            return len(await service.database.autonomous_live_output.distinct("run_id")) == 2

        await eventually(both_copied)
        await service.workers[0].stop()
        agents.a2a.go_on.set()
        await service.add_worker()
        assert (await owner.run_in(run_id, "success"))["steps"][0]["output"] == ["Waited.", "Waited.", "Hello."]
        assert (len(agents.a2a.turns), agents.a2a.cancelled) == (3, [])
