"""A worker is lost with a run at each boundary of the loop, and another is told to stop."""

import asyncio
import os
import signal
import time
from dataclasses import dataclass

import pytest

from tests.support.agent import held
from tests.support.relay import Relay
from tests.support.scripted import calls_tools, completes
from tests.support.tool_agents import Script
from tests.support.users import User
from tests.support.waiting import eventually

CALLS = ["get_note", "add_note", "delete_note"]  # which every run makes in turn: a read, a write, and one that asks

# By where the run was: what a person has to say of a write, and how many requests the model gets in all.
EXPECTED = {
    "first request": (None, 5),
    "read": (None, 4),
    "request after a read": (None, 5),
    "intent unstored": (None, 5),
    "intent stored": ("did_not_happen", 4),
    "write": ("happened", 4),
    "result unstored": ("happened", 5),
    "request after a write": (None, 5),
    "question unstored": (None, 4),
    "approved write": ("happened", 4),
    "answer unstored": (None, 4),
}


@dataclass
class Stopped:
    """A run that waits at a gate."""

    owner: User
    model: Script
    gate: asyncio.Event
    run_id: str

    async def calls(self):
        return await self.owner.get(f"/runs/{self.run_id}/calls")

    async def journaled(self, count, state="done"):
        async def stored():
            calls = await self.calls()
            return len(calls) == count and calls[-1]["state"] == state

        await eventually(stored, f"call {count} to be {state}")

    async def until(self, reached):
        """Approves whatever it asks on the way."""

        async def there():
            run = await self.owner.get(f"/runs/{self.run_id}")
            if run["state"] == "waiting_approval":
                await self.owner.decide(run["approvals"][-1], "approve")
            return reached(run) and run

        return await eventually(there)


async def stopped_at(owner, agents, *, request=None, call=None, **fields):
    """In that request to the model, or in that call to a tool. Each counts from 0."""
    model, gate = agents.script(), asyncio.Event()
    replies = [calls_tools(model.call(tool, "hold" * (index == call))) for index, tool in enumerate(CALLS)]
    replies.append(completes("Done."))
    model.plays(*[[held(gate, each, None), each] if index == request else each for index, each in enumerate(replies)])
    agents.tools.release = gate
    run = Stopped(owner, model, gate, await (await owner.create(**model.fields, **fields)).start())
    await run.until(lambda _: len(model.made) > call if request is None else len(model.requests) > request)
    agents.tools.release = asyncio.Event()
    agents.tools.release.set()
    if count := 2 * call + 1 if request is None else 2 * request:
        await (run.journaled(count + 1, "running") if call else run.journaled(count))
    return run


async def runs_at_every_boundary(owner, agents, relay):
    requests = {"first request": 0, "request after a read": 1, "intent unstored": 1, "intent stored": 1}
    requests |= {"request after a write": 2, "question unstored": 2, "answer unstored": 3}
    calls = {"read": 0, "write": 1, "result unstored": 1, "approved write": 2}
    runs = {name: await stopped_at(owner, agents, request=index) for name, index in requests.items()}
    runs |= {name: await stopped_at(owner, agents, call=index) for name, index in calls.items()}

    # A worker has one write of calls' results under way at a time, and one to the journal. The rest wait behind those.
    relay.stick(result := ("response_full",), after_writes=1)
    await (await owner.create()).start()
    await eventually(lambda: result in relay.stuck)
    for name, count, state in [("question unstored", 6, "asked"), ("answer unstored", 7, "done")]:
        runs[name].gate.set()
        await runs[name].journaled(count, state)

    # Not the tool's name, which the model's reply and the live output have too. Either may be stored first.
    relay.stick(intent := ("grant",), after_writes=1)
    runs["intent stored"].gate.set()
    await eventually(lambda: intent in relay.stuck)
    runs["intent unstored"].gate.set()
    runs["result unstored"].gate.set()
    await eventually(lambda: len(runs["result unstored"].model.requests) == 3)
    return runs


@pytest.mark.parametrize("harm", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
async def test_a_worker_lost_at_any_boundary_repeats_no_write_and_loses_no_progress(
    harm, servers, launch, relay, tool_agents
):
    service = await launch(workers=0, **tool_agents.settings)
    owner = service.user()
    async with Relay(servers.temporal_address).serving() as temporal:  # or its open polls would swallow the next tasks
        victim = await service.add_worker(MONGODB_URI=f"mongodb://{relay.address}", TEMPORAL_ADDRESS=temporal.address)
        runs = await runs_at_every_boundary(owner, tool_agents, relay)
        os.kill(victim.pid, harm)
    await service.add_worker()

    async def see_through(name, run):
        outcome, requests = EXPECTED[name]
        ended = await run.until(lambda read: read["finished_at"])
        assert ended["state"] == ("needs_review" if outcome else "success"), name
        if outcome:
            await owner.post(f"/runs/{run.run_id}/resume", {"outcome": outcome})
            ended = await run.until(lambda read: read["finished_at"])
        assert (ended["response_full"], len(ended["approvals"])) == ("Done.", 1), name
        assert (len(ended["attempts"]), len(run.model.requests)) == (2 if outcome else 1, requests), name
        calls = await run.calls()
        assert [each["state"] for each in calls] == ["done"] * 7, name
        shown = {each["artifact"]["artifactId"] for each in ended["events"] if "completed" in str(each)}
        assert shown == {each["id"] for each in calls if each["tool"]}, name
        return calls

    journals = await asyncio.gather(*(see_through(name, run) for name, run in runs.items()))
    if harm is signal.SIGSTOP:  # it wakes to the replies that it was waiting for, and tries its writes again
        for run in runs.values():
            run.gate.set()
        relay.reset()
        os.kill(victim.pid, signal.SIGCONT)
        await victim.stop()
    assert [await run.calls() for run in runs.values()] == journals
    for name, run in runs.items():
        assert run.model.made == ["get_note"] * (name == "read") + CALLS, name


async def test_a_worker_that_is_told_to_stop_ends_its_call_and_leaves_the_rest_to_another(launch, tool_agents):
    """The other has new grants, which undo no decision and let no approval go beyond them."""
    service = await launch(WORKER_DRAIN_SECONDS="80", **tool_agents.settings)
    owner = service.user()
    writing, asking = await stopped_at(owner, tool_agents, call=1), await stopped_at(owner, tool_agents, request=1)
    approved, rejected = tool_agents.script(), tool_agents.script()
    approvals = {}
    for model, tool in [(approved, "memos.get_error"), (rejected, "delete_note")]:
        model.plays(calls_tools(model.call(tool)), completes("Done."))
        run_id = await (await owner.create(**model.fields)).start()
        approvals[model] = run_id, await owner.approval_of(run_id)

    stopping = asyncio.create_task(service.workers[0].stop())
    await eventually(lambda: "worker_draining" in service.logs())
    writing.gate.set()
    asking.gate.set()
    await stopping
    assert (len(writing.model.requests), asking.model.made) == (2, ["get_note"])

    grants = tool_agents.file.read_text().replace(", ask: [get_error]", "")
    tool_agents.file.write_text(grants.replace("], ask: [delete_note]", ", delete_note]"))
    await service.add_worker()
    for run in (writing, asking):
        ended = await run.until(lambda read: read["finished_at"])
        assert (ended["state"], len(ended["attempts"])) == ("success", 1)
        assert (run.model.made, len(run.model.requests)) == (CALLS, 4)
    for model, decision, state in [(approved, "approve", "refused"), (rejected, "reject", "rejected")]:
        run_id, approval = approvals[model]
        await owner.decide(approval, decision)
        await owner.run_in(run_id, "success")
        assert ((await owner.get(f"/runs/{run_id}/calls"))[1]["state"], model.made) == (state, [])


async def test_an_outage_of_mongodb_uses_none_of_an_attempts_time(servers, launch, tool_agents):
    owner, timeout = (await launch(LEASE_SECONDS="2", **tool_agents.settings)).user(), 8
    run = await stopped_at(owner, tool_agents, request=1, timeout_seconds=timeout)
    past_timeout = time.monotonic() + timeout + 1
    os.kill(servers.mongodb.pid, signal.SIGSTOP)
    try:
        run.gate.set()
        await eventually(lambda: time.monotonic() > past_timeout)
        assert run.model.made == ["get_note"]  # the write waits until it is on disk
    finally:
        os.kill(servers.mongodb.pid, signal.SIGCONT)
    ended = await run.until(lambda read: read["finished_at"])  # its time is counted again after the approval
    assert (ended["state"], ended["error"], run.model.made) == ("success", None, CALLS)
