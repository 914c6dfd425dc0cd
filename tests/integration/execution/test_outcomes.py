"""What becomes of a run, by how far its call got."""

import asyncio
import base64
import json
import uuid
from datetime import datetime, timedelta

import pytest

from app.agents.text import SEE_THE_RUN
from app.agents.transcript import MAX_TEXT_BYTES
from app.kit.clock import now
from app.runs.models import PREVIEW_CHARACTERS
from tests.support import agent
from tests.support.agent import DONE, at_capacity, breaks, content, fails, held, refuses, revoked, says, streams
from tests.support.users import GITHUB, MANUAL
from tests.support.waiting import eventually

CAIPE_NAMESPACE = uuid.UUID("4b2c0d6e-5b71-4f4a-9b4d-7c1e9f0a2b8e")


def states_of(run):
    return [attempt["state"] for attempt in run["attempts"]]


def limits_rate(retry_after):
    async def reply(wire):
        await wire.start(429, "application/json", headers={"Retry-After": str(retry_after)})
        await wire.end()

    return reply


async def keeps_alive(wire):
    while True:
        await wire.write(b": still here\n\n")
        await asyncio.sleep(0.1)


async def test_a_run_acts_as_its_owner_and_records_what_continue_this_run_needs(owner, service):
    reply = streams(
        agent.tool_start("search", "c1", {"q": "x"}), agent.tool_end("c1", result="found"), content("y" * 600), DONE
    )
    task = await owner.create(GITHUB, reply)
    run = await task.run()

    [call] = task.calls
    context = str(uuid.uuid5(CAIPE_NAMESPACE, f"webhook:{task.id}:{run['run_id']}"))
    assert call.body == {
        "message": "Triage this.",
        "conversation_id": context,
        "agent_id": task.agent_id,
        "trace_id": task.id,
        "protocol": "custom",
        "autonomous": True,
    }
    assert call.subject == owner.subject
    assert json.loads(base64.b64decode(call.headers["X-User-Context"]))["email"] == owner.email

    stored = await service.database.autonomous_runs.find_one({"_id": run["run_id"], "task_id": task.id})
    expected = {
        "run_id": run["run_id"],
        "root_run_id": run["run_id"],
        "task_name": "Triage",
        "status": "success",
        "owner_id": owner.email,
        "execution_context_id": context,
        "request_prompt": "Triage this.",
        "response_full": "y" * 600,
        "response_preview": "y" * 500,
        "error": None,
    }
    assert {name: stored.get(name) for name in expected} == expected
    assert stored["started_at"] <= stored["finished_at"]
    assert [each["artifact"]["name"] for each in run["events"]] == [
        "tool_notification_start",
        "tool_notification_end",
        "final_result",
    ]
    assert (run["trigger"], run["trigger_id"], run["finished_at"][-1]) == ("manual", None, "Z")
    assert await task.runs() == [run]


@pytest.mark.parametrize("busy", [at_capacity(), refuses(503), refuses(429), refuses(529)])
async def test_a_busy_agent_uses_no_attempt(owner, busy):
    task = await owner.create(MANUAL, *[busy] * 5, says("Now."))
    run = await task.run()
    assert (run["state"], states_of(run), len(task.calls)) == ("success", ["success"], 6)


async def test_a_waiting_run_shows_why_and_holds_its_place(owner, service):
    task = await owner.create(GITHUB, at_capacity())
    first, second = await task.accept({"n": 1}), await task.accept({"n": 2})

    async def waiting():
        run = await owner.get(f"/runs/{first}")
        return run if run["reason"] else None

    run = await eventually(waiting)
    assert (run["status"], run["reason"], run["attempts"], run["started_at"]) == (
        "pending",
        "agent_unavailable",
        [],
        run["queued_at"],
    )
    assert "capacity" in run["error"]
    service.agent.script(task.agent_id, says("Now."))
    await owner.run_in(second, "success")
    assert ['"n": 2' in call.message for call in task.calls] == [False] * (len(task.calls) - 1) + [True]


async def test_an_agent_that_stays_away_or_never_finishes_is_given_up(launch):
    service = await launch(DISPATCH_WAIT_SECONDS="1", ATTEMPT_TIMEOUT_SECONDS="1")
    owner = service.user()
    run = await (await owner.create(MANUAL, refuses(503), timeout_seconds=600)).run()
    assert (run["state"], run["reason"], run["attempts"]) == ("failed", "agent_unavailable", [])

    limited = await owner.create(MANUAL, limits_rate(86400), timeout_seconds=600)
    run = await limited.run()
    assert (run["state"], run["reason"], len(limited.calls)) == ("failed", "agent_unavailable", 1)

    run = await (await owner.create(MANUAL, keeps_alive)).run()
    assert (run["state"], "ATTEMPT_TIMEOUT_SECONDS" in run["error"]) == ("needs_review", True)


async def test_a_rate_limit_is_waited_out_for_as_long_as_the_agent_asks(owner):
    task = await owner.create(GITHUB, limits_rate(600))
    first, second = await task.accept(), await task.accept()
    stored = await eventually(
        lambda: owner.deployment.database.autonomous_runs.find_one({"_id": first, "reason": "agent_unavailable"})
    )
    assert stored["not_before"] - stored["waiting_since"] == timedelta(seconds=600)
    assert (stored["state"], "attempts" in stored, len(task.calls)) == ("queued", False, 1)
    assert (await owner.get(f"/runs/{second}"))["state"] == "queued"


async def test_a_call_that_provably_never_started_is_retried_three_times(owner):
    task = await owner.create(MANUAL, refuses(408))
    run = await task.run()
    assert (run["state"], states_of(run), len(task.calls)) == ("failed", ["failed"] * 4, 4)


async def test_an_unknown_outcome_needs_review_and_holds_up_nothing(owner):
    task = await owner.create(GITHUB, breaks("Half. "), says("Whole."))
    first, second = await task.accept(), await task.accept()
    await owner.run_in(second, "success")
    run = await owner.get(f"/runs/{first}")
    assert (run["state"], run["status"], run["response_full"], len(task.calls)) == (
        "needs_review",
        "failed",
        "Half. ",
        2,
    )


async def test_cancelling_dismisses_a_review_and_keeps_what_happened(owner, service):
    run = await (await owner.create(MANUAL, breaks("Half. "))).run()
    path, diagnostics = f"/runs/{run['run_id']}", f"/workspaces/{owner.email}/automation/diagnostics"
    await service.database.autonomous_runs.update_one(
        {"_id": run["run_id"]}, {"$set": {"finished_at": now() - timedelta(days=3)}}
    )
    run = await owner.get(path)
    assert (await service.user().request("POST", f"{path}/cancel")).status_code == 403
    assert (await owner.get(diagnostics))["runs"]["needs_review"] == 1

    expected = run | {"state": "cancelled", "status": "skipped", "cancelled_by": owner.email}
    assert await owner.post(f"{path}/cancel") == await owner.post(f"{path}/cancel") == expected
    assert (await owner.get(diagnostics))["runs"]["needs_review"] == 0
    assert (await owner.request("POST", f"{path}/resume")).status_code == 409


async def test_a_run_that_caipe_abandoned_can_be_dismissed_even_without_its_task(owner, service):
    runs, run_id = service.database.autonomous_runs, str(uuid.uuid4())
    left = {"_id": run_id, "run_id": run_id, "task_id": "gone", "task_name": "Gone", "owner_id": owner.email}
    await runs.insert_one(left | {"started_at": now(), "status": "failed", "state": "needs_review", "error": "Cut."})
    assert (await service.user().request("POST", f"/runs/{run_id}/cancel")).status_code == 403
    await owner.post(f"/runs/{run_id}/cancel")
    stored = await runs.find_one({"_id": run_id})
    assert (stored["state"], stored["error"], stored.get("version")) == ("cancelled", "Cut.", None)


async def test_a_read_only_task_is_retried_in_fresh_contexts(owner):
    task = await owner.create(MANUAL, breaks(), breaks(), says("Whole."), read_only=True)
    run = await task.run()
    contexts = [call.body["conversation_id"] for call in task.calls]
    assert (states_of(run), len(set(contexts)), run["execution_context_id"]) == (
        ["failed", "failed", "success"],
        3,
        contexts[-1],
    )


async def test_an_agents_error_fails_the_run_and_keeps_the_text_so_far(owner):
    task = await owner.create(MANUAL, fails("The model is misconfigured.", after="So far. "), read_only=True)
    run = await task.run()
    assert (run["state"], run["response_full"], len(task.calls)) == ("failed", "So far. ", 1)
    assert "misconfigured" in run["error"]


async def test_revocation_disables_the_task_keeps_edits_and_skips_the_queue(owner, gate):
    task = await owner.create(GITHUB, held(gate, revoked(), first=None), says("Back."))
    first, second = await task.accept(), await task.accept()
    await task.called()
    await task.edit(name="Edited meanwhile")
    gate.set()

    assert (await owner.finished(first))["reason"] == "access_revoked"
    assert (await owner.run_in(second, "skipped"))["reason"] == "task_disabled"
    shown = await task.read()
    assert (shown["enabled"], shown["name"], shown["last_ack"]["ack_status"]) == (False, "Edited meanwhile", "failed")

    await task.edit(enabled=True)
    await owner.run_in(await task.accept(), "success")


async def test_a_huge_reply_is_cut_and_leaves_the_history_cheap(owner):
    tools = [agent.tool_start("read", f"c{n}", {"text": "z" * 20_000}) for n in range(1200)]
    task = await owner.create(MANUAL, streams(*tools, *[content("é" * 100_000)] * 100, DONE))
    runs = [await task.run() for _ in range(3)]
    assert {run["state"] for run in runs} == {"success"}
    assert MAX_TEXT_BYTES * 0.9 < len(runs[0]["response_full"].encode()) < MAX_TEXT_BYTES + 200

    oldest, *_, newest = await task.runs()
    assert newest == runs[-1]
    assert (oldest["abridged"], oldest["events"]) == (True, [])
    assert oldest["response_full"] == oldest["response_preview"] + "… [cut: open the run for the rest]"


async def test_the_timeout_covers_the_whole_attempt_and_stops_the_agent(owner, service):
    task = await owner.create(MANUAL, agent.endless(b": still here\n\n" * 100), timeout_seconds=1)
    run = await task.run()
    assert (run["state"], "timeout_seconds" in run["error"]) == ("needs_review", True)
    assert {"agent_id": task.agent_id, "conversation_id": run["execution_context_id"]} in service.agent.cancels


async def test_a_run_that_waited_too_long_is_skipped(owner, gate):
    task = await owner.create(GITHUB, held(gate))
    await task.accept()
    await task.called()
    await task.edit(max_queue_seconds=1)
    await owner.post(f"{task.path}/pause")
    gate.set()
    stale = await owner.get(f"/runs/{await task.accept()}")
    await eventually(lambda: now() - datetime.fromisoformat(stale["queued_at"]) > timedelta(seconds=1))
    await owner.post(f"{task.path}/resume")
    assert (await owner.run_in(stale["run_id"], "skipped"))["reason"] == "stale"
    assert len(task.calls) == 1


async def test_resuming_adds_an_attempt_and_says_who_asked(owner, admin):
    task = await owner.create(GITHUB, breaks("Half. "), says("Whole."))
    run_id = await task.accept({"issue": 7})
    await owner.run_in(run_id, "needs_review")
    await admin.post(f"/runs/{run_id}/resume")

    run = await owner.run_in(run_id, "success")
    assert [
        (each["number"], each["state"], each["requested_by"], each["response_preview"]) for each in run["attempts"]
    ] == [
        (1, "needs_review", None, "Half. "),
        (2, "success", admin.email, "Whole."),
    ]
    assert task.calls[1].message == task.calls[0].message
    assert task.calls[1].subject == owner.subject
    assert (await owner.request("POST", f"/runs/{run_id}/resume")).status_code == 409


async def test_resuming_in_bulk_reports_on_each_run(owner):
    task = await owner.create(MANUAL, fails("No."), says("Yes."))
    failed, fine = [(await task.run())["run_id"] for _ in range(2)]
    results = await owner.post("/runs/resume", {"run_ids": [failed, fine, "unknown", failed]})
    assert [(each["run_id"], each["resumed"]) for each in results] == [
        (failed, True),
        (fine, False),
        ("unknown", False),
    ]
    await owner.run_in(failed, "success")
    assert len(task.calls) == 3


async def test_cancelling_stops_a_queued_or_a_running_run(owner, service, gate):
    task = await owner.create(GITHUB, held(gate), says("Next."))
    running, queued, last = [await task.accept() for _ in range(3)]
    await task.called()
    assert (await owner.post(f"/runs/{queued}/cancel"))["state"] == "cancelled"
    await owner.post(f"/runs/{running}/cancel")

    await owner.run_in(last, "success")
    run = await owner.get(f"/runs/{running}")
    assert (run["state"], run["status"], run["cancelled_by"], run["response_full"]) == (
        "cancelled",
        "skipped",
        owner.email,
        "Working. ",
    )
    assert {"agent_id": task.agent_id, "conversation_id": run["execution_context_id"]} in service.agent.cancels
    assert (len(task.calls), service.agent.peak([task.agent_id])) == (2, 1)
    assert (await owner.request("POST", f"/runs/{last}/cancel")).status_code == 409


async def test_a_disabled_task_can_still_be_run_by_hand(owner):
    task = await owner.create(GITHUB, enabled=False)
    assert (await task.run())["state"] == "success"


async def test_deleting_a_task_stops_its_work_and_nothing_is_written_back(owner, service, gate):
    task = await owner.create({"type": "interval", "hours": 1}, held(gate))
    for _ in range(3):
        await task.start()
    [call] = await task.called()
    await task.delete()
    await eventually(lambda: not call.open)
    gate.set()

    async def workflow_ended():
        return (await task.workflow.describe()).status.name == "COMPLETED"

    await eventually(workflow_ended)
    database = service.database
    for collection, field in (
        (database.autonomous_runs, "task_id"),
        (database.conversations, "task_id"),
        (database.messages, "metadata.task_id"),
    ):
        assert await collection.count_documents({field: task.id}) == 0
    assert len(task.calls) == 1
    assert (await owner.request("GET", f"{task.path}/runs")).status_code == 404


async def test_a_run_whose_message_cannot_be_made_ends_and_holds_up_nothing(owner, service):
    task = await owner.create()
    await owner.post(f"{task.path}/pause")
    damaged, sound = await task.start(), await task.start()
    await service.database.autonomous_runs.update_one({"_id": damaged}, {"$set": {"inputs": {"not JSON": now()}}})
    await owner.post(f"{task.path}/resume")
    await owner.run_in(sound, "success")
    assert "TypeError" in (await owner.finished(damaged))["error"]


async def test_a_playbook_that_is_disabled_half_way_has_failed_and_can_be_resumed(owner, gate):
    playbook = await owner.publish("Drain.", "Restart.")
    task = await owner.create(MANUAL, held(gate, says("Drained."), first=None), says("Restarted."), playbook=playbook)
    begun, waiting = await task.start(), await task.start()
    await task.called()
    await task.edit(enabled=False)
    gate.set()

    run = await owner.finished(begun)
    assert (run["state"], run["reason"], run["steps"][0]["result"]) == ("failed", "task_disabled", "Drained.")
    assert (await owner.finished(waiting))["state"] == "skipped"
    await task.edit(enabled=True)
    await owner.post(f"/runs/{begun}/resume")
    await owner.run_in(begun, "success")
    assert [call.message for call in task.calls] == ["Drain.", "Restart."]


async def test_a_resumed_run_that_goes_stale_is_not_recorded_as_skipped(owner):
    task = await owner.create(MANUAL, breaks("Deleted three. "))
    run_id = (await task.run())["run_id"]
    await task.edit(max_queue_seconds=1)
    await owner.post(f"{task.path}/pause")
    queued_at = datetime.fromisoformat((await owner.post(f"/runs/{run_id}/resume"))["queued_at"])
    await eventually(lambda: now() - queued_at > timedelta(seconds=1))
    await owner.post(f"{task.path}/resume")
    run = await owner.run_in(run_id, "failed")
    assert (run["reason"], run["response_full"]) == ("stale", "Deleted three. ")


async def test_resuming_keeps_the_whole_of_what_earlier_attempts_said(owner):
    said = [f"Deleted branch {attempt}. " * 5000 for attempt in range(2)]
    task = await owner.create(MANUAL, *(streams(content(text)) for text in said), says("Done."))
    run_id = await task.start()
    for _ in said:
        await owner.run_in(run_id, "needs_review")
        await owner.post(f"/runs/{run_id}/resume")
    await owner.run_in(run_id, "success")

    calls = await owner.get(f"/runs/{run_id}/calls")
    assert [(each["attempt"], each["state"], each["result"]) for each in calls] == [
        (0, "unknown", said[0]),
        (1, "unknown", said[1]),
        (2, "done", "Done."),
    ]
    assert await owner.get(f"/runs/{run_id}/calls", cursor=calls[0]["id"], limit=1) == calls[1:2]
    assert (await owner.request("GET", f"/runs/{run_id}/calls", params={"cursor": "other.1"})).status_code == 400
    assert (await owner.deployment.user().request("GET", f"/runs/{run_id}/calls")).status_code == 403
    stream = (await owner.request("GET", f"/runs/{run_id}/events")).text
    report = (await owner.request("GET", f"/runs/{run_id}/report", params={"format": "markdown"})).text
    assert [(text in stream, text.strip() in report) for text in said] == [(True, True)] * 2


@pytest.mark.parametrize(
    "damage", [{"attempts": "none"}, {"not_before": "soon"}, {"reason": "from_a_later_release"}, {"step": 7}]
)
async def test_a_run_that_cannot_be_read_ends_and_holds_up_nothing(owner, service, damage):
    task = await owner.create()
    await owner.post(f"{task.path}/pause")
    damaged, sound = await task.start(), await task.start()
    await service.database.autonomous_runs.update_one({"_id": damaged}, {"$set": damage})
    await owner.post(f"{task.path}/resume")
    await owner.run_in(sound, "success")

    run = await owner.finished(damaged)
    assert (run["state"], run["reason"], len(task.calls)) == ("failed", "cannot_run", 1)
    assert [each["run_id"] for each in await task.runs()] == [damaged, sound]


async def test_a_task_with_a_long_history_is_deleted(owner, service):
    task, runs = await owner.create(), service.database.autonomous_runs
    run = await runs.find_one({"_id": (await task.run())["run_id"]})
    for _ in range(10):
        await runs.insert_many([run | dict.fromkeys(("_id", "run_id"), str(uuid.uuid4())) for _ in range(500)])
    await task.delete()
    assert (await owner.request("GET", task.path)).status_code == 404

    async def purged():
        return not await runs.find_one({"task_id": task.id})

    await eventually(purged, "the runs to go")


async def test_a_failed_check_does_not_outlive_its_cause(launch):
    service = await launch(RECONCILE_INTERVAL_SECONDS="1")
    owner = service.user()
    service.agent.missing |= {"mended", "misjudged"}
    mended, misjudged = [await owner.create(dynamic_agent_id=name) for name in ("mended", "misjudged")]

    def acknowledged(task, **ack):
        stored = {"_id": task.id} | {f"last_ack.ack_{name}": value for name, value in ack.items()}
        return eventually(lambda: service.database.autonomous_tasks.find_one(stored), f"an ack with {ack}")

    await acknowledged(mended, status="failed")
    checked_at = (await acknowledged(misjudged, status="failed"))["last_ack"]["ack_at"]
    service.agent.missing.remove("mended")
    await acknowledged(mended, status="ok")
    await acknowledged(misjudged, at={"$ne": checked_at})  # a check that ends during the run would have the last word
    await misjudged.run()
    await acknowledged(misjudged, status="ok", detail="The last run succeeded.")


async def test_the_journal_is_written_from_a_runs_second_call_on_and_goes_with_its_task(owner, service):
    task, journal = (
        await owner.create(MANUAL, fails("No.", after="Hm."), says("Done.")),
        service.database.autonomous_calls,
    )
    run_id = (await task.run())["run_id"]
    assert [each["result"] for each in await owner.get(f"/runs/{run_id}/calls")] == ["Hm."]
    assert await journal.count_documents({"task_id": task.id}) == 0

    await owner.post(f"/runs/{run_id}/resume")
    await owner.run_in(run_id, "success")
    assert await journal.distinct("result", {"task_id": task.id}) == ["Hm."]

    async def emptied():
        return not await journal.find_one({"task_id": task.id})

    await task.delete()
    await eventually(emptied, "the journal to be purged")


@pytest.mark.parametrize(("length", "marked"), [(PREVIEW_CHARACTERS, False), (PREVIEW_CHARACTERS + 1, True)])
async def test_a_list_calls_an_answer_cut_only_if_it_is(owner, service, length, marked):
    task = await owner.create(MANUAL, says("x" * length))
    run_id = (await task.run())["run_id"]
    await service.database.autonomous_runs.update_one({"_id": run_id}, {"$set": {"content_size": 2**30}})
    [listed] = await task.runs()
    assert (listed["abridged"], listed["response_full"].endswith(SEE_THE_RUN)) == (True, marked)
