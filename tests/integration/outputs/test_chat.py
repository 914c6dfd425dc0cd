"""Scheduled tasks as threads in CAIPE's chat."""

import asyncio
import uuid

from tests.support.agent import fails, held, says
from tests.support.clock import clear_of
from tests.support.users import GITHUB
from tests.support.waiting import eventually

CAIPE_NAMESPACE = uuid.UUID("4b2c0d6e-5b71-4f4a-9b4d-7c1e9f0a2b8e")
DAILY = {"type": "interval", "hours": 24}


def thread_id(task):
    return str(uuid.uuid5(CAIPE_NAMESPACE, f"task:{task.id}"))


async def thread_of(task):
    return await task.owner.deployment.database.conversations.find_one({"_id": thread_id(task)})


async def messages_of(task):
    """In the order in which the UI shows them."""
    found = task.owner.deployment.database.messages.find({"conversation_id": thread_id(task)})
    return await found.sort("created_at").to_list()


async def published(task, count):
    async def enough():
        messages = await messages_of(task)
        return len(messages) >= count and messages

    return await eventually(enough, f"{count} messages")


async def introduced(owner, *replies):
    task = await owner.create(DAILY, *replies)
    await published(task, 2)
    return task


async def test_a_new_task_gets_a_thread_that_its_owners_sidebar_lists(owner):
    await clear_of("0 9 29 2 *")
    task = await owner.create({"type": "cron", "schedule": "0 9 29 2 *"})
    intent, check = await published(task, 2)
    thread, ack = await thread_of(task), (await task.read())["last_ack"]

    assert thread.pop("created_at") <= thread.pop("updated_at")
    assert thread == {
        "_id": task.created["chat_conversation_id"],
        "title": "[Autonomous] Triage",
        "source": "autonomous",
        "task_id": task.id,
        "agent_id": task.agent_id,
        "owner_id": owner.email,
        "participants": [{"type": "user", "id": owner.email}, {"type": "agent", "id": task.agent_id}],
        "metadata": {"agent_version": "autonomous-agents", "model_used": "autonomous", "task_name": "Triage"},
        "tags": ["autonomous", task.id],
        "sharing": {"is_public": False, "shared_with": [], "shared_with_teams": [], "share_link_enabled": False},
        "is_archived": False,
        "is_pinned": False,
    }
    assert (intent["message_id"], intent["role"]) == (f"task:{task.id}:creation_intent", "user")
    assert "0 9 29 2 *" in intent["content"]
    assert intent["content"].endswith("\n\nPrompt:\nTriage this.")
    assert check["message_id"] == f"task:{task.id}:preflight_ack:{ack['ack_at']}"
    assert check["content"].startswith("Pre-flight: OK.\n")
    assert check["metadata"]["ack_payload"] == ack


async def test_a_run_is_published_with_what_continue_this_run_needs(owner):
    task = await introduced(owner, says("No incidents."))
    run = await task.run()
    *_, request, response = await published(task, 4)

    about = {"run_id": run["run_id"], "execution_context_id": task.calls[0].body["conversation_id"]}
    about |= {"source": "autonomous", "is_final": True, "task_id": task.id, "task_name": "Triage"}
    assert [(each["message_id"], each["role"], each["content"], each["metadata"]) for each in (request, response)] == [
        (f"run:{run['run_id']}:request", "user", "Triage this.", about | {"kind": "run_request"}),
        (
            f"run:{run['run_id']}:response",
            "assistant",
            "No incidents.",
            about | {"kind": "run_response", "run_status": "success"},
        ),
    ]
    assert request["created_at"] < response["created_at"]
    assert response["owner_id"] == "autonomous@system"
    assert run["conversation_id"] == thread_id(task)
    assert (await thread_of(task))["execution_context_id"] == about["execution_context_id"]


async def test_a_failure_is_published_and_a_resumed_run_replaces_it(owner):
    task = await introduced(owner, fails("Out of tokens."), says("Done."))
    run = await task.run()
    *_, failure = await published(task, 4)
    assert (failure["content"], failure["metadata"]["kind"]) == (f"Run failed: {run['error']}", "run_error")

    await owner.post(f"/runs/{run['run_id']}/resume")
    answers = owner.deployment.database.messages
    await eventually(lambda: answers.find_one({"_id": failure["_id"], "content": "Done."}), "the new answer")
    assert len(await messages_of(task)) == 4


async def test_a_follow_up_is_published_in_its_own_words(owner):
    task = await introduced(owner)
    parent = (await task.run())["run_id"]
    await owner.post(f"{task.path}/runs/{parent}/follow-up", {"user_text": "Why?"})
    *_, request, response = await published(task, 6)
    assert request["content"] == "Webui Follow-up: Why?"
    assert response["metadata"]["parent_run_id"] == parent


async def test_publishing_keeps_what_a_user_did_to_the_thread(owner, service):
    task = await introduced(owner)
    chosen = {"is_pinned": True, "is_archived": True, "sharing": {"shared_with": ["team@example.com"]}}
    await service.database.conversations.update_one({"_id": thread_id(task)}, {"$set": chosen})
    await task.edit(name="Renamed")
    await task.run()
    await published(task, 4)
    assert (chosen | {"title": "[Autonomous] Renamed"}).items() <= (await thread_of(task)).items()


async def test_the_thread_follows_a_task_to_its_new_owner(owner, admin, service):
    task, heir = await introduced(owner), service.user()
    await admin.call("PUT", f"{task.path}/owner", {"owner_id": heir.email, "owner_sub": heir.subject})
    await published(task, 3)
    thread = await thread_of(task)
    assert thread["owner_id"] == thread["participants"][0]["id"] == heir.email
    await heir.call("DELETE", task.path)


async def test_a_webhook_task_is_not_published(owner):
    task = await owner.create(GITHUB)
    run = await owner.finished(await task.accept())
    assert (task.created["chat_conversation_id"], run["conversation_id"], await thread_of(task)) == (None, None, None)


async def test_deletion_removes_the_thread_for_good_but_no_manual_follow_up_chat(owner, service, gate):
    task = await introduced(owner, held(gate))
    older, manual = str(uuid.uuid4()), str(uuid.uuid4())
    chats, messages = service.database.conversations, service.database.messages
    await chats.insert_one({"_id": older, "source": "autonomous", "task_id": task.id})
    await chats.insert_one({"_id": manual, "source": "web", "manual_follow_up": {"task_id": task.id}})
    await messages.insert_many([{"conversation_id": chat} for chat in (older, manual)])
    await task.start()
    [call] = await task.called()

    await task.delete()
    gate.set()
    await eventually(lambda: not call.open, "the call to end")
    await service.reconciled()
    these = {"$in": [thread_id(task), older, manual]}
    left = await asyncio.gather(
        chats.distinct("_id", {"_id": these}), messages.distinct("conversation_id", {"conversation_id": these})
    )
    assert left == [[manual], [manual]]


async def test_nothing_is_published_by_default(launch):
    deployment = await launch()
    task = await deployment.user().create(DAILY)
    run = await task.run()
    assert (task.created["chat_conversation_id"], run["conversation_id"]) == (None, None)
    assert not {"conversations", "messages"} & set(await deployment.database.list_collection_names())


async def test_a_thread_that_is_no_longer_published_to_follows_a_hand_over_too(owner, admin, service):
    task, heir = await introduced(owner), service.user()
    await task.edit(trigger={"type": "manual"})
    await admin.call("PUT", f"{task.path}/owner", {"owner_id": heir.email, "owner_sub": heir.subject})
    thread = await thread_of(task)
    assert thread["owner_id"] == thread["participants"][0]["id"] == heir.email
