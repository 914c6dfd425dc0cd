"""Follow-ups from the CAIPE UI and from the signed bridge."""

import json

import pytest

from app.kit.clock import now
from tests.support.agent import held
from tests.support.deployment import SHARED_SECRET
from tests.support.scripted import completes
from tests.support.users import GITHUB, MANUAL, github_headers


async def ask(user, task, run_id, text="And then?"):
    return await user.request("POST", f"{task.path}/runs/{run_id}/follow-up", {"user_text": text})


async def bridge(task, body, secret=SHARED_SECRET, delivery=None):
    raw = body if isinstance(body, bytes) else json.dumps(body).encode()
    return await task.send(raw, github_headers(raw, secret, delivery), "/follow-up")


async def caipe_run(task, **fields):
    """A run with only the fields that the oldest of CAIPE's documents have."""
    run_id = f"{task.id}-old"
    run = {"_id": run_id, "run_id": run_id, "task_id": task.id, "task_name": "Triage", "status": "success"}
    await task.owner.deployment.database.autonomous_runs.insert_one(run | {"started_at": now()} | fields)
    return run_id


@pytest.mark.parametrize("trigger", [GITHUB, MANUAL], ids=["webhook", "manual"])
async def test_follow_ups_continue_the_first_runs_conversation(owner, trigger):
    task = await owner.create(trigger)
    root = parent = await task.run()
    for text in ("Why?", "And then?"):
        reply = await ask(owner, task, parent["run_id"], f" {text}\n")
        run = await owner.finished(reply.json()["run_id"])

        assert reply.status_code == 202
        links = {"task_id": task.id, "run_id": run["run_id"], "parent_run_id": parent["run_id"]}
        assert reply.json() == {"status": "accepted"} | links
        origin = f"webui, from {owner.email}, in reply to run {parent['run_id']}"
        assert task.calls[-1].message == f"Triage this.\n\nOperator follow-up ({origin}):\n{text}"
        assert task.calls[-1].body["conversation_id"] == root["execution_context_id"]
        told = {"follow_up_text": text, "follow_up_transport": "webui", "request_prompt": task.calls[-1].message}
        assert (links | told | {"root_run_id": root["run_id"], "state": "success"}).items() <= run.items()
        parent = run


async def test_a_follow_up_waits_for_a_parent_that_is_still_running(owner, service, gate):
    task = await owner.create(GITHUB, held(gate))
    parent = await task.accept()
    await task.called()
    run_id = (await bridge(task, {"parent_run_id": parent, "user_text": "Also this."})).json()["run_id"]
    assert (await owner.get(f"/runs/{run_id}"))["state"] == "queued"
    gate.set()
    assert (await owner.finished(run_id))["state"] == "success"
    assert service.agent.peak([task.agent_id]) == 1


async def test_an_admins_follow_up_acts_as_the_owner(owner, admin):
    task = await owner.create()
    reply = await ask(admin, task, await caipe_run(task, execution_context_id="an-earlier-conversation"))
    run = await owner.finished(reply.json()["run_id"])
    [call] = task.calls
    assert (call.subject, call.body["conversation_id"]) == (owner.subject, "an-earlier-conversation")
    assert (run["owner_id"], run["requested_by"]) == (owner.email, admin.email)


async def test_the_route_checks_in_caipes_order(owner, service):
    task, other = await owner.create(enabled=False), await owner.create()
    without_context, foreign = await caipe_run(task), await other.start()

    async def status(user, run_id, text=" "):
        return (await ask(user, task, run_id, text)).status_code

    assert await status(service.user(), foreign) == 403
    assert await status(owner, foreign) == 409
    await task.edit(enabled=True)
    assert await status(owner, foreign) == 404
    assert await status(owner, without_context) == 409
    parent = await task.start()
    assert [await status(owner, parent, text) for text in (" ", "", "x" * 10_001)] == [400, 422, 422]
    assert len(await task.runs()) == 2
    await task.delete()
    assert await status(service.user(), parent) == 404


async def test_the_bridge_runs_a_follow_up_once_whatever_the_tasks_provider(owner):
    task = await owner.create({"type": "webhook", "provider": "jira", "filter": {"event": "never"}})
    parent = await task.run()
    body = {"parent_run_id": parent["run_id"], "user_text": "Why?", "user_ref": "on-call", "transport": "slack"}
    first, again = [await bridge(task, body, delivery="d-1") for _ in range(2)]
    run = await owner.finished(first.json()["run_id"])

    assert (first.status_code, again.status_code) == (202, 200)
    assert first.json() == {
        "status": "accepted",
        "run_id": run["run_id"],
        "task_id": task.id,
        "parent_run_id": parent["run_id"],
        "dedup_strategy": "header",
        "trigger_instance_id": f"{task.id}:hdr:d-1:followup:{parent['run_id']}",
    }
    assert again.json() == first.json() | {"status": "deduped"}
    _, call = task.calls
    assert call.message.endswith(f"(slack, from on-call, in reply to run {parent['run_id']}):\nWhy?")
    assert call.body["conversation_id"] == parent["execution_context_id"]


async def test_the_bridge_has_words_for_a_sender_that_names_nobody(owner):
    task = await owner.create(GITHUB)
    parent = await caipe_run(task)
    await bridge(task, {"parent_run_id": parent, "user_text": "Why?"})
    [call] = await task.called()
    assert call.message.endswith(f"(follow-up, from operator, in reply to run {parent}):\nWhy?")


async def test_the_bridge_refuses_what_it_cannot_verify_or_place(owner):
    task, other = await owner.create(GITHUB), await owner.create()
    good = {"parent_run_id": await caipe_run(task), "user_text": "Why?"}
    foreign = good | {"parent_run_id": await caipe_run(other)}

    assert (await bridge(other, foreign)).status_code == 404  # not a webhook task
    assert (await bridge(task, b" " * (2**20 + 1))).status_code == 413
    assert (await bridge(task, good, task.secret)).status_code == 401
    assert (await bridge(task, foreign)).status_code == 404
    odd_texts = (" ", "\ud800", "x" * 200_001, 7)
    for bad in (b"{", b"\xff", [], {"user_text": "Why?"}, *(good | {"user_text": text} for text in odd_texts)):
        reply = await bridge(task, bad)
        assert reply.status_code == 400
        assert isinstance(reply.json()["detail"], str)
    assert len(await task.runs()) == 1


async def test_a_playbooks_follow_up_is_only_the_question_and_goes_to_the_last_agent_that_was_called(owner):
    gated = {"prompt": "Delete them.", "dynamic_agent_id": f"deleter-{owner.subject}", "approval": True}
    task = await owner.create(playbook=await owner.publish("List stale branches.", gated))
    run_id = await task.start()
    await owner.decide(await owner.approval_of(run_id), "reject")
    await owner.finished((await ask(owner, task, run_id, "Which are oldest?")).json()["run_id"])

    first, follow_up = task.calls
    assert (follow_up.message, follow_up.body["conversation_id"]) == (
        "Which are oldest?",
        first.body["conversation_id"],
    )


async def test_a_model_is_asked_only_the_question_and_shown_only_what_it_was_sent(owner, named_agents):
    model = named_agents.model
    model.script("/v1/chat/completions", completes("Three are stale."))

    async def messages_of_follow_up(task, run_id):
        await owner.run_in((await ask(owner, task, run_id, "Which?")).json()["run_id"], "success")
        return [each["content"] for each in model.posted[-1].body["messages"]]

    order = await owner.create(dynamic_agent_id="chat-model", prompt="Delete all stale branches.")
    said = await messages_of_follow_up(order, (await order.run())["run_id"])
    assert said == ["Delete all stale branches.", "Three are stale.", "Which?"]

    delete = {"prompt": "Delete them.", "approval": True}
    for steps, expected in ((["List.", delete], ["List.", "Three are stale.", "Which?"]), ([delete], ["Which?"])):
        gated = await owner.create(dynamic_agent_id="chat-model", playbook=await owner.publish(*steps))
        run_id = await gated.start()
        await owner.decide(await owner.approval_of(run_id), "reject")
        assert await messages_of_follow_up(gated, run_id) == expected
