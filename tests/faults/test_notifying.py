"""A crash between a change and its notification."""

from tests.support.agent import fails
from tests.support.destinations import open_inboxes
from tests.support.relay import MongoRelay
from tests.support.users import MANUAL
from tests.support.waiting import eventually


async def test_a_crash_loses_no_notice_of_an_approval_or_a_pause(servers, launch):
    async with open_inboxes() as inboxes, MongoRelay(servers.mongodb_uri).serving() as relay:
        service = await launch(workers=0, **inboxes.settings)
        owner, notify = service.user(), {"to": ["pager"], "events": ["approval", "pause"]}
        gated = await owner.create(playbook=await owner.publish({"prompt": "Go.", "approval": True}), notify=notify)
        failing = await owner.create(MANUAL, fails("no"), budget={"max_consecutive_failures": 1}, notify=notify)
        relay.stick((await gated.start(),), after_writes=1)
        relay.stick(("Paused after",), after_writes=1)
        await failing.start()

        worker = await service.add_worker(MONGODB_URI=f"mongodb://{relay.address}")
        await eventually(lambda: len(relay.stuck) == 2)
        await worker.kill()
        await service.add_worker()

        await eventually(lambda: inboxes.events_of(gated) and inboxes.events_of(failing))
        assert {event["type"] for event in inboxes.events} == {"approval.requested", "task.paused"}
