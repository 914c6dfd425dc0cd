"""SIGKILL or SIGSTOP for every process in turn, under load. `make chaos` runs many seeds."""

import asyncio
import itertools
import os
import random
import signal
from contextlib import suppress

import httpx
import pytest

from tests.support.agent import says
from tests.support.scripted import calls_tools, completes
from tests.support.users import GITHUB, context_of
from tests.support.waiting import eventually

TASKS = 4


def slowly(reply):
    async def play(wire):
        await asyncio.sleep(0.2)
        await reply(wire)

    return play


async def kill(victim, chance):
    await victim.kill()
    await asyncio.sleep(chance.uniform(0, 1))
    await victim.start()


async def freeze(victim, chance):
    """For up to one and a half leases."""
    os.kill(victim.pid, signal.SIGSTOP)
    try:
        await asyncio.sleep(chance.uniform(0, 6))
    finally:
        os.kill(victim.pid, signal.SIGCONT)


@pytest.mark.parametrize("harm", [kill, freeze])
async def test_nothing_acknowledged_is_lost_repeated_or_reordered(seed, harm, servers, launch, tool_agents):
    chance = random.Random(seed)
    service = await launch(apis=2, workers=2, **tool_agents.settings)
    owner = service.user()
    tasks = [await owner.create(GITHUB, slowly(says("Done."))) for _ in range(TASKS)]
    model = tool_agents.script()
    model.plays(*map(slowly, [*[calls_tools(model.call("get_note"), model.call("add_note"))] * 2, completes("Done.")]))
    with_tools = await owner.create(GITHUB, **model.fields)
    acknowledged = {task: [] for task in [*tasks, with_tools]}
    calm = asyncio.Event()

    async def deliver(task, number):
        async def answered():
            with suppress(httpx.TransportError):
                reply = await task.deliver({"number": number}, delivery=f"d-{number}")
                assert reply.status_code in (200, 202, 503), reply.text
                return reply.json().get("run_id")

        return await eventually(answered, "a delivery to be acknowledged")

    async def send(task):
        for number in itertools.takewhile(lambda _: not calm.is_set(), itertools.count()):
            acknowledged[task].append(await deliver(task, number))
            if number % 3 == 0:
                assert await deliver(task, number) == acknowledged[task][-1]
            await asyncio.sleep(0.7)

    async def torment():
        victims = [*service.apis, *service.workers, servers.temporal, servers.mongodb]
        for victim in chance.sample(victims, len(victims)):
            await asyncio.sleep(chance.uniform(0.5, 1.5))
            await harm(victim, chance)
        calm.set()

    await asyncio.gather(torment(), *map(send, acknowledged))

    for task, run_ids in acknowledged.items():
        await owner.finished(run_ids[-1])
        states = {run["run_id"]: run["state"] for run in await task.runs()}
        assert states.keys() == set(run_ids)
        uncertain = {number for number, run_id in enumerate(run_ids) if states[run_id] != "success"}
        assert {states[run_ids[number]] for number in uncertain} <= {"needs_review"}
        assert len(uncertain) <= len(service.workers), "only a lost worker's attempt may be uncertain"

        if task is with_tools:
            writes = [call.key for call in model.received if call.tool == "add_note"]
            assert 2 * (len(run_ids) - len(uncertain)) <= len(set(writes)) == len(writes) <= 2 * len(run_ids)
            continue
        seen = [context_of(call)["data"]["number"] for call in task.calls]
        assert seen == sorted(set(seen))
        assert set(seen) | uncertain == set(range(len(run_ids)))
        assert service.agent.peak([task.agent_id]) == 1
