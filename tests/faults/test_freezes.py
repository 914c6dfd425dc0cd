"""A worker that stops and later goes on, as under a long pause of its machine."""

import asyncio
import os
import signal

import pytest

from tests.support.agent import grants, held
from tests.support.intercepting import InterceptingRelay
from tests.support.users import GITHUB, context_of


@pytest.mark.parametrize("during", ["the lease's write", "the token exchange"])
async def test_a_worker_that_thaws_after_losing_its_lease_calls_no_agent(servers, launch, gate, during):
    service = await launch(workers=0)
    async with InterceptingRelay(servers.mongodb_uri).serving() as relay:
        sleeper = await service.add_worker(MONGODB_URI=f"mongodb://{relay.address}")
        owner, frozen = service.user(), asyncio.Event()
        task = await owner.create(GITHUB, playbook=await owner.publish("Act."))  # which takes a fresh token
        await task.synced()

        async def freeze():
            os.kill(sleeper.pid, signal.SIGSTOP)
            frozen.set()

        async def freeze_then_grant(wire):
            await freeze()
            await grants(owner.subject)(wire)

        if during == "the token exchange":
            service.agent.script_exchanges(freeze_then_grant, None)
        else:
            relay.before(("update", "lease", "in_workspace"), freeze)
        service.agent.script(task.agent_id, held(gate))
        first, second = await task.accept({"n": 1}), await task.accept({"n": 2})
        await frozen.wait()
        await service.add_worker()
        await owner.run_in(first, "needs_review")
        await task.called()
        cancels = len(service.agent.cancels)

        os.kill(sleeper.pid, signal.SIGCONT)
        await sleeper.stop()  # it first finishes whatever it has under way
        gate.set()
        await owner.run_in(second, "success")
        assert [context_of(call)["data"]["n"] for call in task.calls] == [2]
        assert len(service.agent.cancels) == cancels
