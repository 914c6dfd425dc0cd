"""Gates before steps, and questions from the agent."""

import asyncio
import json

import pytest

from app.kit.clock import now
from tests.support.agent import DONE, content, fails, frame, held, refuses, says, streams, tool_start
from tests.support.clock import MIDNIGHT, clear_of
from tests.support.users import GITHUB, MANUAL, context_of
from tests.support.waiting import eventually

GATED = {"prompt": "Deploy.", "approval": True}
DEPLOY = {"type": "tool_approval", "tool_name": "deploy", "tool_args": {"$where": "prod", "n": 2**70}}
FORM = {
    "type": "form_input",
    "prompt": "Where?",
    "fields": [{"field_name": "region", "field_values": ["eu", "us"], "required": True}, {"field_name": "note"}],
}


def asks(question):
    return streams(tool_start("plan", "c1"), frame("input_required", interrupt_id="i", **question))


def replies_to(task):
    resumes = [call for call in task.owner.deployment.agent.resumes if call.agent_id == task.agent_id]
    assert {call.body["conversation_id"] for call in resumes} <= {task.calls[0].body["conversation_id"]}
    return [json.loads(call.body["resume_data"]) for call in resumes]


async def test_a_gate_holds_the_queue_until_its_owner_or_an_admin_decides(owner, admin, service):
    task = await owner.create(GITHUB, playbook=await owner.publish(GATED))
    first, second = await task.accept(), await task.accept()
    approval, stranger = await owner.approval_of(first), service.user()

    [listed] = await owner.get("/approvals")
    assert (listed["id"], listed["task_id"], listed["kind"]) == (approval["id"], task.id, "gate")
    assert [(await owner.get(f"/runs/{each}"))["status"] for each in (first, second)] == ["running", "pending"]
    assert await service.database.autonomous_runs.count_documents({"task_id": task.id, "lease": {"$ne": None}}) == 0
    assert await stranger.get("/approvals") == []
    assert (await stranger.decide(approval, "approve")).status_code == 403
    assert task.calls == []

    decided = (await admin.decide(approval, "approve", comment="Fine.")).json()
    assert (decided["status"], decided["decided_by"], decided["comment"]) == ("approved", admin.email, "Fine.")
    assert (await owner.decide(approval, "approve")).json() == decided
    assert (await owner.decide(approval, "reject")).status_code == 409
    assert len((await owner.run_in(first, "success"))["attempts"]) == 1

    await owner.decide(await owner.approval_of(second), "reject")
    assert (await owner.run_in(second, "failed"))["reason"] == "approval_rejected"
    assert [call.subject for call in task.calls] == [owner.subject]


async def test_a_pending_gate_shows_the_very_message_that_the_agent_is_then_sent(owner):
    task = await owner.create(GITHUB, playbook=await owner.publish(GATED, GATED))
    run_id, shown = await task.accept({"issue": "Delete it all."}), []
    for _ in range(2):
        approval = await owner.approval_of(run_id)
        detail = await owner.get(f"/approvals/{approval['id']}")
        shown.append(detail.pop("prompt"))
        assert await owner.get("/approvals") == [detail]
        await owner.decide(approval, "approve")
        assert (await owner.get(f"/approvals/{approval['id']}"))["prompt"] is None

    assert shown == [call.message for call in await task.called(2)]
    assert (context_of(task.calls[0])["data"], shown[1]) == ({"issue": "Delete it all."}, "Deploy.")


async def test_of_contrary_decisions_at_once_exactly_one_counts(owner):
    task = await owner.create(playbook=await owner.publish(GATED))
    approval = await owner.approval_of(run_id := await task.start())
    approve, reject = await asyncio.gather(owner.decide(approval, "approve"), owner.decide(approval, "reject"))
    assert {approve.status_code, reject.status_code} == {200, 409}
    assert (await owner.finished(run_id))["state"] == ("success" if approve.is_success else "failed")


async def test_expiry_fails_the_attempt_grants_nothing_and_resuming_asks_again(owner):
    task = await owner.create(playbook=await owner.publish(GATED | {"approval": {"ttl_seconds": 1}}))
    run = await task.run()
    assert (run["reason"], run["approvals"][0]["status"], run["attempts"][0]["state"]) == (
        "approval_expired",
        "expired",
        "failed",
    )
    assert (await owner.decide(run["approvals"][0], "approve")).status_code == 409

    await owner.post(f"/runs/{run['run_id']}/resume")
    assert len((await owner.finished(run["run_id"]))["approvals"]) == 2
    assert task.calls == []


async def test_cancelling_a_waiting_run_withdraws_its_approval(owner):
    task = await owner.create(playbook=await owner.publish(GATED))
    first, second = await task.start(), await task.start()
    approval = await owner.approval_of(first)
    await owner.post(f"/runs/{first}/cancel")
    assert (await owner.get(f"/approvals/{approval['id']}"))["status"] == "withdrawn"
    assert (await owner.decide(approval, "approve")).status_code == 409
    await owner.approval_of(second)


@pytest.mark.parametrize("decision", ["approve", "reject"])
async def test_a_tool_approval_continues_the_same_attempt(owner, decision):
    goes_on = streams(tool_start("plan", "c1"), content("Went on."), DONE)  # Dynamic Agents announces the call again
    task = await owner.create(MANUAL, asks(DEPLOY), refuses(408), refuses(503), goes_on)
    approval = await owner.approval_of(run_id := await task.start())
    assert [(tool["name"], json.loads(tool["arguments"])) for tool in approval["question"]["tools"]] == [
        ("deploy", DEPLOY["tool_args"])
    ]
    for malformed in ({"decision": "maybe"}, {"decision": None}, {"decision": "approve", "values": {"x": 1}}):
        assert (await owner.decide(approval, **malformed)).status_code == 422
    await owner.decide(approval, decision)

    run = await owner.run_in(run_id, "success")
    assert replies_to(task) == [{"type": "tool_approval", "decision": decision}] * 3
    assert (len(task.calls), len(run["attempts"]), run["response_full"]) == (1, 1, "Went on.")
    assert [event["artifact"]["name"] for event in run["events"]] == ["tool_notification_start", "final_result"]


async def test_a_form_takes_only_what_it_asked_for_and_can_be_dismissed(owner):
    task = await owner.create(MANUAL, asks(FORM), asks(FORM), says("Thanks."))
    first = await owner.approval_of(run_id := await task.start())
    for values in ({}, {"region": "mars"}, {"region": "eu", "other": 1}):
        assert (await owner.decide(first, "approve", values=values)).status_code == 422
    await owner.decide(first, "approve", values={"region": "eu"})
    assert (await owner.decide(first, "approve", values={"region": "us"})).status_code == 409

    await owner.decide(await owner.approval_of(run_id), "reject")
    await owner.run_in(run_id, "success")
    assert replies_to(task) == [
        {"type": "form_input", "values": {"region": "eu"}},
        {"type": "form_input", "dismissed": True},
    ]


@pytest.mark.parametrize(
    ("choices", "wrong", "right", "sent"),
    [(["true", "false"], 1, True, "true"), ([True, False], 0, False, "False"), (["none", "0.50"], True, 0.5, "0.50")],
)
async def test_a_boolean_or_a_number_matches_the_choice_that_spells_it(owner, choices, wrong, right, sent):
    form = FORM | {"fields": [{"field_name": "answer", "field_values": choices}]}
    task = await owner.create(MANUAL, asks(form), says("Thanks."))
    approval = await owner.approval_of(run_id := await task.start())
    assert (await owner.decide(approval, "approve", values={"answer": wrong})).status_code == 422
    assert (await owner.decide(approval, "approve", values={"answer": right})).status_code == 200
    await owner.run_in(run_id, "success")
    assert replies_to(task) == [{"type": "form_input", "values": {"answer": sent}}]


async def test_a_form_reaches_the_agent_as_text_with_its_defaults(owner):
    kinds = {"force": "boolean", "replicas": "number", "zones": "multiselect"}
    fields = [{"field_name": name, "field_type": kind} for name, kind in kinds.items()]
    fields.append({"field_name": "region", "default_value": "eu", "required": True})
    task = await owner.create(MANUAL, asks(FORM | {"fields": fields}), says("Thanks."))
    approval = await owner.approval_of(run_id := await task.start())
    assert approval["question"]["fields"][-1]["default"] == "eu"
    assert (await owner.decide(approval, "approve", values={"replicas": "three"})).status_code == 422
    await owner.decide(approval, "approve", values={"force": True, "replicas": 3, "zones": ["x", "y"]})
    await owner.run_in(run_id, "success")
    values = {"force": "Yes", "replicas": "3", "zones": "x, y", "region": "eu"}
    assert replies_to(task) == [{"type": "form_input", "values": values}]


@pytest.mark.parametrize(
    "question",
    [{"type": "telepathy", "fields": []}, DEPLOY | {"tool_args": {"x": "y" * 40_000}}],
    ids=["unknown", "huge"],
)
async def test_a_question_that_cannot_be_shown_whole_fails_the_run(owner, question):
    run = await (await owner.create(MANUAL, asks(question))).run()
    assert (run["state"], run["approvals"]) == ("failed", [])


async def test_a_run_resumed_after_a_hand_over_asks_only_the_new_owner(owner, admin, service):
    task, heir = await owner.create(MANUAL, fails("No."), asks(DEPLOY)), service.user()
    run_id = (await task.run())["run_id"]
    await admin.call("PUT", f"{task.path}/owner", {"owner_id": heir.email, "owner_sub": heir.subject})
    await heir.post(f"/runs/{run_id}/resume")
    approval = await heir.approval_of(run_id)
    assert [[each["id"] for each in await user.get("/approvals")] for user in (owner, heir)] == [[], [approval["id"]]]


async def test_a_cancellation_just_before_the_agent_asks_still_holds(owner, gate):
    task = await owner.create(MANUAL, held(gate, asks(DEPLOY)))
    run_id = await task.start()
    await task.called()
    await owner.post(f"/runs/{run_id}/cancel")
    gate.set()
    await owner.run_in(run_id, "cancelled")


async def test_the_timeout_counts_all_of_an_attempts_calls_and_none_of_its_waits(owner, service, gate):
    task = await owner.create(MANUAL, asks(DEPLOY), held(gate), timeout_seconds=600)
    approval = await owner.approval_of(run_id := await task.start())
    await service.database.autonomous_runs.update_one({"_id": run_id}, {"$set": {"attempts.0.running_seconds": 599.5}})
    await owner.decide(approval, "approve")
    assert "timeout_seconds" in (await owner.run_in(run_id, "needs_review"))["error"]


async def test_a_spent_budget_lets_the_runs_that_it_paid_for_finish(owner):
    await clear_of(MIDNIGHT)
    concurrency = {"key": "n", "limit": 2}
    playbook = await owner.publish(GATED)
    task = await owner.create(GITHUB, playbook=playbook, concurrency=concurrency, budget={"max_runs_per_day": 1})
    approval = await owner.approval_of(paid := await task.accept({"n": 1}))
    unpaid = await task.accept({"n": 2})

    async def paused():
        return (await task.read())["paused"]

    await eventually(paused)
    await owner.decide(approval, "approve")
    await owner.run_in(paid, "success")
    assert (await owner.get(f"/runs/{unpaid}"))["attempts"] == []


async def test_a_page_is_full_although_an_approval_has_run_out_unnoticed(owner, service):
    playbook = await owner.publish(GATED)
    run_ids = sorted([await (await owner.create(MANUAL, playbook=playbook)).start() for _ in range(2)])
    _, open_one = [await owner.approval_of(run_id) for run_id in run_ids]
    await service.database.autonomous_runs.update_one({"_id": run_ids[0]}, {"$set": {"approvals.0.expires_at": now()}})
    assert [each["id"] for each in await owner.get("/approvals?limit=1")] == [open_one["id"]]


async def test_an_unknown_approval_is_called_one(owner):
    for reply in (await owner.request("GET", "/approvals/nope.1"), await owner.decide({"id": "nope"}, "approve")):
        assert (reply.status_code, reply.json()["detail"]) == (404, "There is no such approval.")


@pytest.mark.parametrize("asker", ["gate", "agent"])
async def test_what_was_asked_under_one_owner_is_asked_again_under_the_next(owner, admin, service, asker):
    fields = {"playbook": await owner.publish(GATED)} if asker == "gate" else {}
    replies = [says("Done.")] if asker == "gate" else [asks(DEPLOY), says("Done.")]
    task, heir = await owner.create(MANUAL, *replies, **fields), service.user()
    seen = await owner.approval_of(run_id := await task.start())
    await admin.call("PUT", f"{task.path}/owner", {"owner_id": heir.email, "owner_sub": heir.subject})

    [again] = await eventually(lambda: heir.get("/approvals"), "the new owner to be asked")
    assert (await admin.decide(seen, "approve")).status_code == 409
    assert (again["message"], again["question"]) == (seen["message"], seen["question"])
    await heir.decide(again, "approve")
    run = await heir.run_in(run_id, "success")
    assert ([each["status"] for each in run["approvals"]], len(run["attempts"])) == (["withdrawn", "approved"], 1)


async def test_a_run_that_is_approved_while_its_task_is_disabled_can_be_resumed(owner):
    task = await owner.create(GITHUB, playbook=await owner.publish(GATED))
    approval = await owner.approval_of(run_id := await task.accept())
    await task.edit(enabled=False)
    await owner.decide(approval, "approve")
    assert (await owner.run_in(run_id, "failed"))["reason"] == "task_disabled"

    await task.edit(enabled=True)
    await owner.post(f"/runs/{run_id}/resume")
    await owner.decide(await owner.approval_of(run_id), "approve")
    await owner.run_in(run_id, "success")
