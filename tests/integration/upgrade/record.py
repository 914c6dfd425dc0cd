"""Has release 0.1.0 write a database with a run in every state, and saves it with what its REST API answered.

It runs on that release's code and test support, so it imports nothing of today's:

    release=$(mktemp -d) && git archive 350f88c | tar -x -C "$release"
    PYTHONPATH="$release" .venv/bin/python -P tests/integration/upgrade/record.py
"""

import asyncio
import base64
import os
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from app.local.servers import local_servers
from bson import json_util

from tests.support.agent import (
    DONE,
    at_capacity,
    breaks,
    content,
    fails,
    frame,
    held,
    says,
    streams,
    tool_end,
    tool_start,
)
from tests.support.deployment import PROMPT_TIMERS, deploy
from tests.support.events import emit, on, wait_step
from tests.support.relay import MongoRelay
from tests.support.users import GITHUB, MANUAL
from tests.support.waiting import eventually

DUMP = Path(__file__).with_name("0.1.0.json")
KEY = base64.b64encode(bytes(32)).decode()
SECRET = "not-a-real-secret"
# Long enough for nothing to move on while the rest is recorded.
SETTINGS = {"RETRY_BACKOFF_SECONDS": "200", "LEASE_SECONDS": "200", "APPROVAL_TTL_SECONDS": "86400"}

PLAN = {"name": "plan", "prompt": "Plan."}
ACT = {"name": "act", "prompt": "Act on: {{ steps.plan.result }}"}
PLANNED = says("The plan.")
WORKS = streams(tool_start("search", "c1", {"q": "x"}), tool_end("c1", result="3 hits"), content("Found it."), DONE)
ASKS = streams(content("May I? "), frame("input_required", interrupt_id="i", type="tool_approval", tool_name="deploy"))


class Recorder:
    """Each task has an agent of its own, and both are named for what they show."""

    def __init__(self, service):
        self.service, self.owner = service, service.user("owner")

    async def task(self, name, *replies, trigger=MANUAL, steps=(), **fields):
        if steps:
            fields["playbook"] = await self.owner.publish(*steps)
        task = await self.owner.create(trigger, *replies, name=name, dynamic_agent_id=name, **fields)
        if task.secret:
            task.secret = SECRET
            await task.edit(trigger=trigger | {"secret": SECRET})
        return task

    async def run(self, name, state, *replies, reason=None, **fields):
        """A manual run, once it is in the state."""
        task = await self.task(name, *replies, **fields)
        run_id = await task.start()
        await self.stored({"_id": run_id, "state": state} | ({"reason": reason} if reason else {}))
        return task, run_id

    async def stored(self, query, collection="autonomous_runs"):
        return await eventually(lambda: self.service.database[collection].find_one(query), str(query))

    async def finished_runs(self):
        owner = self.owner
        task, run_id = await self.run("success", "success", WORKS)
        await owner.finished(
            (await owner.post(f"{task.path}/runs/{run_id}/follow-up", {"user_text": "Why?"}))["run_id"]
        )
        await self.run("two-steps", "success", PLANNED, WORKS, steps=[PLAN, ACT])
        _, run_id = await self.run("resumed", "failed", fails("No.", after="First try."), says("Second try."))
        await owner.post(f"/runs/{run_id}/resume")
        await owner.run_in(run_id, "success")
        await self.run("failed", "failed", PLANNED, fails("No.", after="Half."), steps=[PLAN, ACT])
        await self.run("needs-review", "needs_review", breaks())
        _, run_id = await self.run("cancelled", "waiting_approval", steps=[PLAN | {"approval": True}])
        await owner.post(f"/runs/{run_id}/cancel")

        task = await self.task("skipped", trigger=GITHUB)
        await owner.post(f"{task.path}/pause")
        run_id = await task.accept()
        await task.edit(enabled=False)
        await owner.run_in(run_id, "skipped")

    async def triggers(self):
        await self.task("cron", trigger={"type": "cron", "schedule": "0 3 29 2 *", "timezone": "Europe/Paris"})
        task = await self.task("interval", trigger={"type": "interval", "seconds": 3})
        await task.called()
        await task.edit(trigger={"type": "interval", "hours": 24})
        task = await self.task("event", trigger=on("build.failed"))
        await self.owner.finished((await emit(self.owner, "build.failed", {"build": 7}))[task.id]["run_id"])

    async def waiting_runs(self):
        task = await self.task("queued", trigger=GITHUB)
        await self.owner.post(f"{task.path}/pause")
        for number in (1, 2, 1):
            await task.deliver({"n": number}, delivery=f"delivery-{number}")
        task = await self.task("debouncing", trigger=GITHUB | {"debounce": {"seconds": 200}})
        for number in (1, 2):
            await task.accept({"n": number})

        await self.run("backoff", "queued", at_capacity(), reason="agent_unavailable")
        await self.run("retrying", "queued", breaks(), reason="outcome_unknown", read_only=True)
        await self.run("gate", "waiting_approval", PLANNED, steps=[PLAN, ACT | {"approval": True}])
        await self.run("question", "waiting_approval", ASKS)
        task, run_id = await self.run("answered", "waiting_approval", ASKS)
        await self.owner.post(f"{task.path}/pause")
        await self.owner.decide(await self.owner.approval_of(run_id), "approve")
        steps = [PLAN, wait_step("review.done", "7", timeout_seconds=86400), ACT]
        await self.run("awaiting-event", "queued", PLANNED, reason="waiting_for_event", steps=steps)

    async def interrupted_runs(self, relay):
        """What a worker leaves behind when it is killed."""
        _, run_id = await self.run("running", "running", PLANNED, held(asyncio.Event()), steps=[PLAN, ACT])
        await self.stored({"run_id": run_id, "call": 1}, "autonomous_live_output")
        _, run_id = await self.run("running-read-only", "running", held(asyncio.Event()), read_only=True)
        await self.stored({"run_id": run_id}, "autonomous_live_output")

        relay.stick((error := "The last thing that the worker stored.",), after_writes=1)
        await self.run("finalizing", "failed", fails(error), fallback=await self.owner.publish("Tell someone."))
        await self.service.workers[0].kill()

    async def answers(self):
        get = self.owner.get
        paths = ["/playbooks"]
        for task in await get("/tasks"):
            paths += [f"/tasks/{task['id']}{part}" for part in ("", "/runs", "/deliveries")]
        paths += [f"/runs/{run['run_id']}" for run in await get("/runs")]
        paths += [f"/approvals/{approval['id']}" for approval in await get("/approvals")]
        paths += [f"/playbooks/{playbook['id']}/versions" for playbook in await get("/playbooks")]
        return [{"path": path, "answer": await get(path)} for path in paths]

    async def contents(self):
        rows = []
        for name in sorted(await self.service.database.list_collection_names()):
            collection = self.service.database[name]
            rows += [{"collection": name, "index": index} async for index in await collection.list_indexes()]
            rows += [{"collection": name, "document": document} async for document in collection.find()]
        return rows


async def record(folder):
    (folder / "key").write_text(KEY)
    settings = SETTINGS | {"PYTHONPATH": os.environ["PYTHONPATH"], "CREDENTIAL_KEY_FILE": str(folder / "key")}
    async with (
        local_servers(folder, dynamic_config=PROMPT_TIMERS) as servers,
        MongoRelay(servers.mongodb_uri).serving() as relay,
        deploy(servers, folder, workers=0, **settings) as service,
    ):
        await service.add_worker(MONGODB_URI=f"mongodb://{relay.address}")
        recorder = Recorder(service)
        await recorder.finished_runs()
        await recorder.triggers()
        await recorder.waiting_runs()
        await recorder.interrupted_runs(relay)
        heading = {"recorded_at": datetime.now(UTC), "key": KEY, "secret": SECRET}
        rows = [heading, *await recorder.contents(), *await recorder.answers()]
    DUMP.write_text("[\n" + ",\n".join(json_util.dumps(row) for row in rows) + "\n]\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(record(Path(scratch)))
