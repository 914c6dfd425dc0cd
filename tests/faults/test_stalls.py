"""Deliveries that arrive while MongoDB does not answer."""

import asyncio
import json
import os
import signal
from collections import Counter
from contextlib import contextmanager

import pytest

from tests.support.deployment import SHARED_SECRET
from tests.support.relay import MongoRelay
from tests.support.users import GITHUB, context_of, github_headers
from tests.support.waiting import eventually
from tests.support.webex import StandInWebex, webex_headers

IMPATIENT = {"X-Slack-Signature": "v0="}  # so that a test need not wait for as long as GitHub does


@contextmanager
def stalled(servers):
    os.kill(servers.mongodb.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(servers.mongodb.pid, signal.SIGCONT)


async def test_a_stall_shorter_than_githubs_timeout_refuses_nothing(servers, launch):
    service = await launch(workers=0)
    tasks = [await service.user().create(GITHUB) for _ in range(5)]  # none has had a delivery, so nothing is cached
    with stalled(servers):
        sending = asyncio.gather(*(task.deliver() for task in tasks for _ in range(4)))
        await eventually(lambda: "mongodb_unavailable" in service.logs())
    assert [reply.status_code for reply in await sending] == [202] * 20
    assert [len(await task.runs()) for task in tasks] == [4] * 5


async def test_deliveries_outlast_their_senders_and_a_sigterm_in_order_and_once_each(servers, launch):
    service = await launch()
    owner, [api] = service.user(), service.apis
    task = await owner.create(GITHUB)
    alerts = await owner.create({"type": "webhook", "provider": "alertmanager"})
    await owner.finished(await task.accept({"n": 0}))

    async def forgery_undetected():
        return (await task.deliver({"n": "forged"}, secret="wrong", **IMPATIENT)).status_code == 503

    with stalled(servers):
        await eventually(forgery_undetected, "the task to leave the cache")
        for number in (1, 2):
            replies = await asyncio.gather(
                *(task.deliver({"n": number}, delivery=f"d-{number}", **IMPATIENT) for _ in range(2)),
                task.deliver({"n": "forged"}, secret="wrong", **IMPATIENT),
                alerts.send(b"{}", {"Authorization": f"Bearer {alerts.secret}"} | IMPATIENT),
            )
            assert {reply.status_code for reply in replies} == {503}
        os.kill(api.pid, signal.SIGTERM)
        await eventually(lambda: "deliveries_draining" in service.logs())
    assert await api.wait() == 0

    assert [context_of(call)["data"]["n"] for call in await task.called(3)] == [0, 1, 2]
    runs = service.database.autonomous_runs
    # Alertmanager tries again by itself, and nothing would tell its retry from a new alert.
    assert [await runs.count_documents({"task_id": each.id}) for each in (task, alerts)] == [3, 0]


async def test_follow_ups_from_a_bridge_and_from_webex_outlast_their_senders(servers, launch):
    async with StandInWebex().serving() as webex:
        bot = {"WEBEX_BOT_TOKEN": webex.token, "WEBEX_API_BASE": webex.url, "WEBEX_WEBHOOK_SECRET": "webex-secret"}
        service = await launch(
            workers=0, WEBHOOK_SECRET=SHARED_SECRET, WEBEX_BOT_PUBLIC_URL="https://hooks.example.com", **bot
        )
        task = await service.user().create(GITHUB)
        parent = await task.accept()
        await service.database.webex_thread_map.insert_one({"_id": "thread", "task_id": task.id, "run_id": parent})
        await eventually(lambda: webex.registrations)
        bridged = json.dumps({"parent_run_id": parent, "user_text": "Why?"}).encode()
        event = webex.post(parentId="thread", personEmail=task.owner.email, text="How?")

        with stalled(servers):
            replies = await asyncio.gather(
                task.send(bridged, github_headers(bridged, SHARED_SECRET) | IMPATIENT, "/follow-up"),
                service.http.post(
                    task.owner.url("/hooks/webex/events"),
                    content=event,
                    headers=webex_headers(event, "webex-secret") | IMPATIENT,
                ),
            )
    assert [reply.status_code for reply in replies] == [503, 503]

    async def all_stored():
        return Counter(run["follow_up_text"] for run in await task.runs()) == {None: 1, "Why?": 1, "How?": 1}

    await eventually(all_stored, "both follow-ups")


async def test_a_secret_that_was_replaced_just_before_a_stall_is_refused_after_it(servers, launch):
    service = await launch(workers=0)
    task = await service.user().create(GITHUB)
    await task.accept()
    rotated = await task.owner.post(f"{task.path}/rotate-secret", {"overlap_seconds": 0})
    with stalled(servers):
        sending = asyncio.gather(task.deliver(), task.deliver(secret=rotated["secret"]))
        await eventually(lambda: "mongodb_unavailable" in service.logs())
    assert [reply.status_code for reply in await sending] == [401, 202]


@pytest.mark.parametrize(("provider", "writes"), [("alertmanager", 1), ("github", 2)])
async def test_a_write_whose_reply_is_lost_makes_one_run_and_is_no_duplicate(servers, launch, provider, writes):
    service = await launch(apis=0, workers=0)
    async with MongoRelay(servers.mongodb_uri).serving() as relay:
        await service.add_api(MONGODB_URI=f"mongodb://{relay.address}")
        task = await service.user().create({"type": "webhook", "provider": provider})
        relay.stick(marks := ("the-delivery",), after_writes=writes)
        headers = {"Authorization": f"Bearer {task.secret}"}
        reply = await task.deliver(json.dumps({"status": marks[0]}).encode(), delivery=marks[0], **headers)
        assert marks in relay.stuck
        assert (reply.status_code, [reply.json()["run_id"]]) == (202, [run["run_id"] for run in await task.runs()])
