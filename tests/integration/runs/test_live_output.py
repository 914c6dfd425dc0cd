import asyncio
import json
from contextlib import AsyncExitStack, asynccontextmanager

import httpx
import pytest

from app.agents.sse import EventParser
from app.runs.live.events import MISSING
from app.runs.live.feeds import MOST_FOLLOWERS_PER_CALLER
from tests.support.agent import DONE, breaks, content, frame, held, says, streams, tool_end, tool_start
from tests.support.deployment import deploy
from tests.support.users import MANUAL
from tests.support.waiting import eventually

USES_A_TOOL = (tool_start("search", "c1", {"q": "x"}), tool_end("c1", result="found"), content("Done."), DONE)


class Reader:
    def __init__(self, response):
        self._lines = response.aiter_lines()
        self.events, self.last_id = [], None

    async def until(self, wanted=None):
        """Reads up to an event of this name, or to the end of the stream."""
        frame = ""
        async for line in self._lines:
            frame += f"{line}\n"
            if line.startswith("id: "):
                self.last_id = line.removeprefix("id: ")
            if not line:
                for event in EventParser().feed(frame.encode()):
                    self.events.append((event.name, json.loads(event.data)))
                    if event.name == wanted:
                        return self
                frame = ""
        return self

    @property
    def output(self):
        return [
            (name, data.get("text") or data["name"]) for name, data in self.events if "text" in data or "id" in data
        ]


@asynccontextmanager
async def following(user, run_id, after=None):
    headers = user.headers | ({"Last-Event-ID": after} if after else {})
    async with user.deployment.http.stream("GET", user.url(f"/runs/{run_id}/events"), headers=headers) as response:
        assert response.headers["Content-Type"].startswith("text/event-stream")
        yield Reader(response)


async def whole(user, run_id, after=None):
    async with following(user, run_id, after) as reader:
        return await reader.until()


async def test_early_late_and_resuming_readers_each_get_everything_once(owner, gate):
    task = await owner.create(MANUAL, held(gate, streams(*USES_A_TOOL)))
    run_id = await task.start()
    async with following(owner, run_id) as early, following(owner, run_id) as on_other_replica:
        await early.until("text")
        await on_other_replica.until("text")
        assert [data["state"] for name, data in early.events if name == "state"][-1] == "running"
        gate.set()
        await early.until()
    late = await whole(owner, run_id)
    resumed = await whole(owner, run_id, after=on_other_replica.last_id)

    everything = [("text", "Working. "), ("tool_start", "search"), ("tool_end", "search"), ("text", "Done.")]
    assert early.output == late.output == on_other_replica.output + resumed.output == everything
    assert (await whole(owner, run_id, after=late.last_id)).output == []
    end = {"state": "success", "reason": None, "error": None, "attempts": 1, "response": "Done."}
    assert early.events[-1] == late.events[-1] == resumed.events[-1] == ("end", end)


async def test_an_agents_warning_is_shown_while_it_runs_and_afterwards(owner, gate):
    async def warns(wire):
        await wire.write(frame("warning", message="The MCP server is down."))
        await held(gate)(wire)

    run_id = await (await owner.create(MANUAL, warns)).start()
    async with following(owner, run_id) as early:
        await early.until("warning")
        gate.set()
        await early.until()
    for reader in (early, await whole(owner, run_id)):
        assert [data["message"] for name, data in reader.events if name == "warning"] == ["The MCP server is down."]
        assert reader.events[-1][1]["state"] == "success"


async def test_each_attempt_comes_before_its_own_output(owner):
    long_result, forgery = "long " * 200, "\n\nevent: end\ndata: {}\n\n"
    playbook = await owner.publish({"prompt": "Read.", "read_only": True}, "Write.")
    task = await owner.create(MANUAL, breaks("Half"), says(long_result), says(forgery), playbook={"id": playbook})
    reader = await whole(owner, (await task.run())["run_id"])
    assert [(data["attempt"], data.get("text") or data["state"]) for _, data in reader.events[:-2]] == [
        *[(0, "failed"), (0, "Half")],
        *[(1, "success"), (1, long_result)],
        *[(2, "success"), (2, forgery)],
    ]
    assert [name for name, _ in reader.events[-2:]] == ["state", "end"]


@pytest.mark.parametrize(("stranger", "last_id", "status"), [(True, "", 403), (False, "nonsense", 422)])
async def test_a_stranger_or_a_made_up_position_is_refused(service, owner, stranger, last_id, status):
    run_id = await (await owner.create()).start()
    caller = service.user() if stranger else owner
    reply = await caller.request("GET", f"/runs/{run_id}/events", headers={"Last-Event-ID": last_id})
    assert reply.status_code == status


async def test_deleting_the_task_ends_the_stream_and_leaves_no_output(service, owner):
    async def drips(wire):
        while True:
            await wire.write(content("."))
            await asyncio.sleep(0.05)

    async def nothing_left():
        return not await service.database.autonomous_live_output.find_one({"task_id": task.id})

    task = await owner.create(MANUAL, drips)
    async with following(owner, await task.start()) as reader:
        await reader.until("text")
        await task.delete()
        assert "end" not in dict((await reader.until()).events)
    await eventually(lambda: not task.calls[0].open, "the agent to be stopped")
    await eventually(nothing_left, "the output to go")


async def test_a_stream_outlives_its_replica_and_a_killed_workers_output_is_kept(servers, named_agents, tmp_path, gate):
    async def works(wire):
        await wire.write(*USES_A_TOOL[:2])
        await held(gate)(wire)

    async with deploy(servers, tmp_path, apis=2, **named_agents.settings) as service:
        owner = service.user()
        a2a_run_id = await (await owner.create(dynamic_agent_id="sdk-agent", prompt="wait")).start()
        async with following(owner, a2a_run_id) as reader:
            await reader.until("text")
        run_id = await (await owner.create(MANUAL, works)).start()
        async with following(owner, run_id) as first, following(owner, run_id) as second:
            await asyncio.gather(first.until("text"), second.until("text"))
            await service.apis[0].stop()
            await asyncio.gather(service.workers[0].kill(), service.add_worker())
            await asyncio.gather(first.until(), second.until())  # raises if one is cut off, rather than closed
        assert sorted("end" in dict(reader.events) for reader in (first, second)) == [False, True]
        run = await owner.finished(run_id)
        assert (run["state"], run["response_full"]) == ("needs_review", "Working. ")
        assert (await whole(owner, run_id)).output == first.output == second.output
        named_agents.a2a.go_on.set()
        rejoined = await owner.finished(a2a_run_id)
        assert (rejoined["state"], rejoined["response_full"], len(rejoined["attempts"])) == ("success", "Waited.", 1)
        assert named_agents.a2a.turns[-1].task_id not in named_agents.a2a.cancelled


async def test_a_hand_over_ends_the_last_owners_stream(service, owner, admin):
    task, heir = await owner.create(MANUAL, says("For the heir alone.")), service.user()
    await owner.post(f"{task.path}/pause")
    async with following(owner, run_id := await task.start()) as reader:
        await reader.until("state")
        await admin.call("PUT", f"{task.path}/owner", {"owner_id": heir.email, "owner_sub": heir.subject})
        await heir.post(f"{task.path}/resume")
        await reader.until()
    assert [name for name, _ in reader.events] == ["state"]
    assert (await heir.finished(run_id))["response_full"] == "For the heir alone."


async def test_a_reader_whose_live_copy_is_gone_is_told_so_and_gets_the_whole_answer(service, owner, gate):
    rest = says(" ONLY after the migration has run.")
    task = await owner.create(MANUAL, held(gate, rest, first="Deploy is safe"))
    async with following(owner, run_id := await task.start()) as reader:
        await reader.until("text")
    gate.set()
    await owner.finished(run_id)
    await service.database.autonomous_live_output.delete_many({"run_id": run_id})

    [(_, text)] = (await whole(owner, run_id, after=reader.last_id)).output
    assert text == MISSING + "Deploy is safe ONLY after the migration has run."


async def test_followers_are_capped_for_each_caller_who_can_still_poll(service, owner, gate):
    task = await owner.create(MANUAL, held(gate))
    run_id = await task.start()
    path, url = f"/runs/{run_id}/events", owner.url(f"/runs/{run_id}/events")  # one replica
    async with httpx.AsyncClient(headers=owner.headers, limits=httpx.Limits(), timeout=60) as http:
        async with AsyncExitStack() as streams:
            opening = (streams.enter_async_context(http.stream("GET", url)) for _ in range(MOST_FOLLOWERS_PER_CALLER))
            readers = [await Reader(each).until("text") for each in await asyncio.gather(*opening)]
            assert (await http.get(url)).status_code == 429
            assert "Working." in (await http.get(url, params={"follow": False})).text
            assert (await service.user().request("GET", path)).status_code == 403
            gate.set()
            outputs = [(await reader.until()).output for reader in readers]
        assert outputs == [[("text", "Working. "), ("text", "All good.")]] * len(readers)

        async def admitted():
            return (await http.get(url)).is_success

        await eventually(admitted, "the followers' places to be freed")
