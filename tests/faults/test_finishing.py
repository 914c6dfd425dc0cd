"""What is begun is finished, though a write is slow, refused or cut off."""

import asyncio
import json

import httpx
import pytest

from tests.support.agent import breaks, fails, held, says
from tests.support.destinations import open_inboxes
from tests.support.intercepting import InterceptingRelay
from tests.support.relay import MongoRelay
from tests.support.users import MANUAL
from tests.support.waiting import eventually


async def test_a_follower_gets_the_last_words_however_slowly_they_are_copied(servers, launch, gate):
    service = await launch(workers=0)
    async with InterceptingRelay(servers.mongodb_uri).serving() as relay:
        await service.add_worker(MONGODB_URI=f"mongodb://{relay.address}")
        # The delay is the input: a run that did not wait for this write would end long before it lands.
        relay.before(("autonomous_live_output", "ONLY"), lambda: asyncio.sleep(4))
        owner = service.user()
        task = await owner.create(MANUAL, held(gate, says(" ONLY after the migration."), first="Deploy is safe"))
        said = []
        async with service.http.stream(
            "GET", owner.url(f"/runs/{await task.start()}/events"), headers=owner.headers
        ) as reply:
            async for line in reply.aiter_lines():
                if '"text":' in line:
                    said.append(json.loads(line.removeprefix("data: "))["text"])
                    gate.set()
        assert said == ["Deploy is safe", " ONLY after the migration."]


async def test_a_fallback_and_a_notification_that_fail_are_shown_and_tried_again(launch):
    async with open_inboxes() as inboxes:
        service = await launch(**inboxes.settings)
        owner = service.user()
        fallback = await owner.publish("Tell someone.")
        task = await owner.create(MANUAL, fails("no"), says("Fine."), fallback=fallback, notify={"to": ["pager"]})
        refusals = {"autonomous_runs": {"trigger": {"$ne": "fallback"}}, "autonomous_notifications": {"to": "nobody"}}
        for collection, validator in refusals.items():
            await service.database.command("collMod", collection, validator=validator)
        failed = await task.start()
        assert (await task.run())["state"] == "success"
        assert (await owner.get(f"/runs/{failed}"))["failed_hooks"] == ["fallback", "notification"]

        for collection in refusals:
            await service.database.command("collMod", collection, validator={})

        async def made_good():
            return (await owner.get(f"/runs/{failed}"))["failed_hooks"] == []

        await eventually(made_good, "the hooks to be tried again")
        await eventually(lambda: inboxes.events_of(task) and len(task.calls) == 3)
        assert (task.calls[-1].message.startswith("Tell someone."), len(inboxes.events_of(task))) == (True, 1)


async def test_a_hand_over_that_is_cut_half_way_is_finished(servers, launch):
    service = await launch(apis=0, CHAT_HISTORY_PUBLISH_ENABLED="true")
    async with MongoRelay(servers.mongodb_uri).serving() as relay:
        api = await service.add_api(MONGODB_URI=f"mongodb://{relay.address}")
        owner, heir, admin = service.user(), service.user(), service.user(admin=True)
        task = await owner.create({"type": "interval", "hours": 1}, breaks())
        run_id = (await task.run())["run_id"]

        relay.stick((heir.subject,), after_writes=1)
        new_owner = {"owner_id": heir.email, "owner_sub": heir.subject}
        handing_over = asyncio.create_task(admin.request("PUT", f"{task.path}/owner", new_owner))
        await eventually(lambda: relay.stuck)
        await api.kill()
        with pytest.raises(httpx.TransportError):
            await handing_over

        await eventually(lambda: service.database.autonomous_runs.find_one({"_id": run_id, "owner_id": heir.email}))
        await eventually(lambda: service.database.conversations.find_one({"task_id": task.id, "owner_id": heir.email}))
