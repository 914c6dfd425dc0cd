"""Replies in Webex threads, with two API replicas."""

import json
import uuid

import pytest

from tests.support.agent import DONE, content, frame, streams, tool_end, tool_start
from tests.support.deployment import deploy
from tests.support.users import GITHUB, MANUAL
from tests.support.waiting import eventually
from tests.support.webex import StandInWebex, webex_headers

NAME = "caipe-autonomous-inbound"
EVENTS = "/api/v1/hooks/webex/events"
PUBLIC_URL = "https://hooks.example.com"
SECRET = "the-webex-secret"


def settings_for(webex):
    return {"WEBEX_BOT_TOKEN": webex.token, "WEBEX_API_BASE": webex.url, "WEBEX_BOT_PUBLIC_URL": f"{PUBLIC_URL}/"}


def ours(webex):
    return [each for each in webex.registrations.values() if each["name"] == NAME]


async def notify(deployment, body, secret=SECRET, replica=0):
    return await deployment.http.post(
        deployment.urls[replica] + EVENTS, content=body, headers=webex_headers(body, secret)
    )


async def registered(deployment, webex, secret=None):
    """The registration, once every replica answers and only one is left."""

    async def only_one():
        replies = [await deployment.http.post(url + EVENTS) for url in deployment.urls]
        left = ours(webex)
        ready = all(reply.status_code == 401 for reply in replies) and len(left) == 1
        return ready and left[0].get("secret") and secret in (None, left[0]["secret"]) and left[0]

    return await eventually(only_one, "one registration")


@pytest.fixture(scope="module")
async def webex():
    async with StandInWebex().serving() as running:
        running.register(name=NAME, targetUrl=PUBLIC_URL + EVENTS)
        running.register(name=NAME, targetUrl="https://old.example.com", secret=SECRET)
        running.register(name=NAME, targetUrl=PUBLIC_URL + EVENTS, secret="an-earlier-secret")
        running.register(name="another-service", targetUrl="https://other.example.com")
        yield running


@pytest.fixture(scope="module")
async def service(servers, webex, tmp_path_factory):
    settings = settings_for(webex) | {"WEBEX_WEBHOOK_SECRET": SECRET}
    async with deploy(servers, tmp_path_factory.mktemp("webex"), apis=2, **settings) as deployment:
        await registered(deployment, webex, SECRET)
        yield deployment


def posts(message_id, tool="webex_post_message", ending=DONE):
    result = tool_end("c1", result=f"Sent (messageId={message_id}, roomId=room-1).")
    return streams(tool_start(tool, "c1"), result, content("Posted."), ending)


async def finalized_run(task):
    run = await task.run()
    runs = task.owner.deployment.database.autonomous_runs
    await eventually(lambda: runs.find_one({"_id": run["run_id"], "in_line": False}), "the run to be finalized")
    return run


async def with_thread(owner, trigger=MANUAL, **fields):
    thread = uuid.uuid4().hex
    task = await owner.create(trigger, posts(thread), **fields)
    return task, await finalized_run(task), thread


async def test_replicas_leave_one_signed_registration_and_touch_no_other(service, webex):
    registration = await registered(service, webex)
    wanted = {"targetUrl": PUBLIC_URL + EVENTS, "resource": "messages", "event": "created", "secret": SECRET}
    assert wanted.items() <= registration.items()
    assert {each["name"] for each in webex.registrations.values()} == {NAME, "another-service"}


async def test_a_registration_that_webex_disabled_is_replaced(service, webex):
    disabled = await registered(service, webex)
    disabled["status"] = "inactive"
    await eventually(lambda: disabled not in ours(webex), "a replica to notice")
    assert (await registered(service, webex, SECRET))["status"] == "active"


async def test_registration_waits_for_webex_and_is_signed_even_with_no_secret_set(launch):
    async with StandInWebex().serving() as webex:
        webex.down = True
        deployment = await launch(apis=2, workers=0, **settings_for(webex))
        early = await notify(deployment, b"{}")
        assert (early.status_code, early.headers["Retry-After"]) == (503, "30")

        webex.down = False
        secret = (await registered(deployment, webex))["secret"]
        assert webex.token not in secret
        assert [(await notify(deployment, b"{}", secret, replica)).status_code for replica in (0, 1)] == [200, 200]
        assert (await notify(deployment, b"{}", "")).status_code == 401


@pytest.mark.parametrize("trigger", [GITHUB, {"type": "interval", "hours": 24}], ids=["webhook", "scheduled"])
async def test_the_owners_reply_continues_the_run_once(owner, service, webex, trigger):
    task, parent, thread = await with_thread(owner, trigger)
    event = webex.post(parentId=thread, personEmail=owner.email.upper(), text="  Roll it back. ")
    first, again = [await notify(service, event, replica=replica) for replica in (0, 1)]

    assert (first.status_code, again.status_code) == (202, 200)
    assert again.json() == first.json() | {"status": "deduped"}
    digest = webex_headers(event, SECRET)["X-Spark-Signature"]
    assert first.json()["trigger_instance_id"] == f"{task.id}:sig:{digest}:followup:{parent['run_id']}"
    assert (await owner.finished(first.json()["run_id"]))["follow_up_transport"] == "webex"
    _, call = task.calls
    origin = f"webex, from {owner.email.upper()}, in reply to run {parent['run_id']}"
    assert call.message == f"Triage this.\n\nOperator follow-up ({origin}):\nRoll it back."
    assert call.body["conversation_id"] == parent["execution_context_id"]


async def test_only_the_owner_and_those_listed_may_instruct_the_agent(owner, service, webex):
    task, _, thread = await with_thread(owner, follow_up_users=["On-Call@example.com"])
    for sender in ({"personEmail": "guest@example.com"}, {}):
        reply = await notify(service, webex.post(parentId=thread, text="Do it.", **sender))
        assert reply.json() == {"status": "ignored", "verdict": "drop_not_allowed"}

    reply = await notify(service, webex.post(parentId=thread, personEmail="on-call@example.com", markdown="*Go*"))
    assert (await owner.finished(reply.json()["run_id"]))["follow_up_text"] == "*Go*"
    assert [call.subject for call in task.calls] == [owner.subject] * 2


async def test_what_is_no_instruction_starts_no_run(owner, service, webex):
    task, _, thread = await with_thread(owner)
    usual = {"parentId": thread, "personEmail": owner.email, "text": "Again."}
    for event, answer in [
        (b"[]", {"reason": "no event data"}),
        (b'{"data": {}}', {"verdict": "drop_not_thread_reply"}),
        (webex.post(**usual | {"personId": webex.bot_id}), {"verdict": "drop_loopguard"}),
        (webex.post(**usual | {"parentId": None}), {"verdict": "drop_not_thread_reply"}),
        (webex.post(**usual | {"parentId": "another-thread"}), {"verdict": "drop_no_mapping"}),
        (webex.post(**usual | {"text": " \n"}), {"verdict": "drop_not_thread_reply"}),
    ]:
        reply = await notify(service, event)
        assert (reply.status_code, reply.json()) == (200, {"status": "ignored"} | answer)

    assert (await notify(service, webex.post(**usual), "another-secret")).status_code == 401
    assert (await notify(service, b" " * (2**20 + 1))).status_code == 413
    assert (await notify(service, b"{")).status_code == 400
    assert (await notify(service, json.dumps({"data": {"id": "withdrawn"}}).encode())).status_code == 502
    assert len(await task.runs()) == 1


@pytest.mark.parametrize(
    ("change", "status"),
    [({"enabled": False}, 404), ({"trigger": {"type": "unheard-of"}}, 503)],
    ids=["off", "unreadable"],
)
async def test_a_reply_to_a_task_that_cannot_run_is_refused(owner, service, webex, change, status):
    task, _, thread = await with_thread(owner)
    await task.update_stored({"$set": change})
    event = webex.post(parentId=thread, personEmail="guest@example.com", text="Again.")

    async def refusal():
        reply = await notify(service, event)
        return reply.is_error and reply

    reply = await eventually(refusal, "the change to hold")
    assert reply.status_code == status
    assert task.id not in reply.text


async def test_a_thread_is_stored_as_caipe_stores_it_and_stays_with_its_first_run(owner, service):
    task, run, thread = await with_thread(owner)
    await finalized_run(await service.user().create(MANUAL, posts(thread)))

    row = await service.database.webex_thread_map.find_one({"_id": thread})
    assert row.pop("created_at")
    assert row == {
        "_id": thread,
        "message_id": thread,
        "task_id": task.id,
        "run_id": run["run_id"],
        "room_id": "room-1",
    }
    indexes = await service.database.webex_thread_map.index_information()
    assert indexes["created_at_1"]["expireAfterSeconds"] == 30 * 86400


async def test_a_failed_run_starts_no_thread(owner, service):
    task = await owner.create(MANUAL, posts("unfinished", ending=frame("error", error="Out of tokens.")))
    assert (await finalized_run(task))["state"] == "failed"
    assert await service.database.webex_thread_map.count_documents({"task_id": task.id}) == 0
