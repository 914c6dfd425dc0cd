"""Budgets, automatic pauses and notifications."""

from datetime import datetime, time, timedelta

import pytest

from app.kit.clock import now
from tests.support.agent import at_capacity, breaks, fails, says
from tests.support.clock import MIDNIGHT, clear_of
from tests.support.deployment import deploy
from tests.support.destinations import open_inboxes
from tests.support.users import GITHUB, MANUAL, task_body
from tests.support.waiting import eventually

PAGER = {"to": ["pager"]}
HOSTILE = "<!channel> <@U1> *loud*\r\nBcc: other@example.org\r\n.\r\n"


@pytest.fixture(scope="module")
async def inboxes():
    async with open_inboxes() as opened:
        yield opened


@pytest.fixture(scope="module")
async def service(servers, inboxes, tmp_path_factory):
    settings = inboxes.settings | {
        "BUDGET_MAX_RUNS_PER_DAY_PER_OWNER": "6",
        "DISPATCH_WAIT_SECONDS": "0.01",
        "RECONCILE_INTERVAL_SECONDS": "1",
    }
    async with deploy(servers, tmp_path_factory.mktemp("safeguards"), workers=2, **settings) as deployment:
        yield deployment


async def pause_of(task):
    async def paused():
        return (await task.read())["paused"]

    return await eventually(paused, "a pause")


async def test_a_spent_budget_holds_deliveries_until_the_day_turns(service, owner, inboxes):
    await clear_of(MIDNIGHT)
    task = await owner.create(GITHUB, budget={"max_runs_per_day": 2}, notify=PAGER)
    runs = [await task.accept({"n": n}) for n in range(3)]
    assert (await pause_of(task))["cause"] == "budget"
    runs.append(await task.accept({"n": 3}))
    assert len(task.calls) == 2
    ack, real = (await task.read())["last_ack"], (await task.stored())["last_ack"]
    assert (ack["ack_status"], real["ack_status"]) == ("warn", "ok")
    assert "2 runs" in ack["ack_detail"]
    assert ack["ack_detail"].endswith(real["ack_detail"])
    [told] = await eventually(lambda: inboxes.events_of(task))
    assert (told["type"], told["data"]["reason"]) == ("task.paused", "budget")

    yesterday = {"$set": {"started_at": now() - timedelta(days=1)}}
    await service.database.autonomous_runs.update_many({"_id": {"$in": runs[:2]}}, yesterday)
    third, fourth = [await owner.run_in(run, "success") for run in runs[2:]]
    assert datetime.fromisoformat(third["finished_at"]) <= datetime.fromisoformat(fourth["started_at"])
    assert (await task.read())["last_ack"] == real


async def test_raising_a_budget_ends_its_pause(owner):
    await clear_of(MIDNIGHT)
    task = await owner.create(budget={"max_runs_per_day": 1})
    await task.run()
    held = await task.start()
    await pause_of(task)
    await task.edit(budget={"max_runs_per_day": 2})
    await owner.run_in(held, "success")


async def test_an_owners_tasks_share_a_budget_that_is_theirs_alone(service, owner):
    await clear_of(MIDNIGHT)
    busy, other = await owner.create(), await owner.create()
    await owner.finished([await busy.start() for _ in range(6)][-1])
    await other.start()
    assert "owner" in (await pause_of(other))["reason"]
    assert other.calls == []
    assert (await (await service.user().create()).run())["state"] == "success"


async def test_failures_in_a_row_pause_a_task_but_outages_do_not_count(owner):
    replies = [fails("no"), says("Fine."), fails("no"), at_capacity(), at_capacity(), fails("no")]
    task = await owner.create(MANUAL, *replies, budget={"max_consecutive_failures": 2})
    runs = [await task.start() for _ in range(7)]
    assert (await pause_of(task))["cause"] == "failures"
    reasons = [(await owner.get(f"/runs/{run}"))["reason"] for run in runs]
    assert reasons == ["agent_error", None, "agent_error", "agent_unavailable", "agent_error", None, None]

    await owner.post(f"{task.path}/resume")  # which starts the count afresh, so both held runs go
    assert [(await owner.finished(run))["state"] for run in runs[-2:]] == ["failed", "failed"]
    await pause_of(task)


async def test_a_failure_reaches_each_destination_once_and_as_text(service, owner, inboxes):
    notify = {"to": ["chat", "pager", "oncall@example.com"]}
    task = await owner.create(MANUAL, says("Fine."), fails(HOSTILE), name=HOSTILE, notify=notify)
    await task.run()
    run = await task.run()
    rows = service.database.autonomous_notifications

    async def all_sent():
        return await rows.distinct("state", {"task_id": task.id}) == ["sent"]

    await eventually(all_sent)
    [event] = inboxes.events_of(task)
    assert (event["type"], event["data"]["run_id"]) == ("run.failed", run["run_id"])
    assert event["data"]["detail"] == run["error"]
    [message] = [each for each in inboxes.slack if task.id in each["text"]]
    assert "<" not in message["text"]
    assert {block["text"]["type"] for block in message["blocks"]} == {"plain_text"}
    assert "<!channel>" in message["blocks"][-1]["text"]["text"]
    [(recipients, mail)] = inboxes.mail
    assert (recipients, mail["Bcc"], mail["Subject"]) == (["oncall@example.com"], None, f"A run failed: {task.id}")
    assert "Bcc: other@example.org" in mail.get_content()


async def test_an_approval_a_review_and_a_success_are_told(owner, inboxes):
    playbook = await owner.publish({"prompt": "Deploy.", "approval": True})
    notify = PAGER | {"events": ["approval", "review", "success"]}
    task = await owner.create(MANUAL, breaks(), says("Done."), playbook=playbook, notify=notify)
    for ending in ("needs_review", "success"):
        run = await task.start()
        approval = await owner.approval_of(run)
        await eventually(lambda a=approval: a["id"] in [each["data"]["approval_id"] for each in inboxes.events])
        await owner.decide(approval, "approve")
        await owner.run_in(run, ending)
    await eventually(lambda: len(inboxes.events_of(task)) == 4)
    kinds = sorted(event["type"] for event in inboxes.events_of(task))
    assert kinds == ["approval.requested", "approval.requested", "run.needs_review", "run.succeeded"]


async def test_an_approval_that_was_told_still_expires(owner):
    playbook = await owner.publish({"prompt": "Deploy.", "approval": {"ttl_seconds": 1}})
    task = await owner.create(playbook=playbook, notify=PAGER)
    assert (await task.run())["reason"] == "approval_expired"


async def test_a_refused_notification_is_retried_and_holds_up_no_run(owner, inboxes):
    task = await owner.create(MANUAL, fails("no"), says("Fine."), notify=PAGER)
    inboxes.redirecting = True
    await task.run()
    refused = await eventually(lambda: [each for each in inboxes.refused if each["data"]["task_id"] == task.id])
    assert (await task.run())["state"] == "success"
    inboxes.redirecting = False
    assert await eventually(lambda: inboxes.events_of(task)) == refused[:1]
    assert [each for each in inboxes.slack if task.id in str(each)] == []  # the redirect was not followed


@pytest.mark.parametrize(
    "name", ["private", "http://127.0.0.1/", "a@example.org", "a%example.org@example.com", "a@example.com\nBcc: b"]
)
async def test_only_what_the_operator_allows_can_be_named(owner, name):
    reply = await owner.request("POST", "/tasks", task_body(notify={"to": ["chat", name]}))
    assert reply.status_code == 400
    assert reply.json()["detail"] == "notify.to: the operator allows chat, pager, an address at example.com."


async def test_results_stop_going_to_the_last_owners_destinations(owner, admin):
    task = await owner.create(notify={"to": [owner.email]})
    handed = await admin.call("PUT", f"{task.path}/owner", {"owner_id": admin.email, "owner_sub": admin.subject})
    assert handed["notify"] is None


async def test_a_resumed_run_that_succeeds_ends_a_streak(owner):
    replies = [fails("no"), fails("no"), says("Fine."), fails("no"), fails("no"), says("Fine.")]
    task = await owner.create(MANUAL, *replies, budget={"max_consecutive_failures": 3})
    first, _ = await task.run(), await task.run()
    await owner.post(f"/runs/{first['run_id']}/resume")
    await owner.run_in(first["run_id"], "success")
    finalized = {"_id": first["run_id"], "in_line": False}
    await eventually(lambda: owner.deployment.database.autonomous_runs.find_one(finalized), "the streak to end")
    assert [(await task.run())["state"] for _ in range(3)] == ["failed", "failed", "success"]


async def bring_trial_forward(task):
    await task.update_stored({"$set": {"paused.next_trial_at": now() + timedelta(seconds=0.5), "synced": False}})


async def test_a_failure_pause_tries_one_run_at_growing_gaps_and_ends_at_a_success(owner):
    task = await owner.create(GITHUB, fails("no"), fails("no"), says("Fine."), budget={"max_consecutive_failures": 1})
    _, trial, *rest = [await task.accept() for _ in range(4)]
    pause = (await pause_of(task)) and (await task.stored())["paused"]
    assert round((pause["next_trial_at"] - pause["since"]).total_seconds()) == 300

    await bring_trial_forward(task)
    tried = await owner.run_in(trial, "failed")
    pause = (await task.stored())["paused"]
    assert (pause["trials"], pause["trial_run_id"], len(task.calls)) == (1, trial, 2)
    assert pause["next_trial_at"] - datetime.fromisoformat(tried["queued_at"]) > timedelta(seconds=600)

    await bring_trial_forward(task)
    assert [(await owner.finished(run))["state"] for run in rest] == ["success", "success"]
    assert (await task.read())["paused"] is None


async def test_a_trial_waits_for_the_budget_and_the_failure_pause_stays(owner):
    await clear_of(MIDNIGHT)
    task = await owner.create(GITHUB, fails("no"), budget={"max_consecutive_failures": 1, "max_runs_per_day": 1})
    await task.accept(), await task.accept()
    pause = await pause_of(task)
    await bring_trial_forward(task)

    async def postponed():
        latest = await pause_of(task)
        return latest if datetime.fromisoformat(latest["next_trial_at"]).time() == time.min else None

    latest = await eventually(postponed, "the trial to wait for midnight")
    assert latest | {"next_trial_at": None} == pause | {"next_trial_at": None}
    assert len(task.calls) == 1


async def test_a_notice_gives_the_whole_answer(owner, inboxes):
    short, long = "Safe. " * 200 + "But not today.", "Safe. " * 2000
    task = await owner.create(MANUAL, says(short), says(long), notify=PAGER | {"events": ["success"]})
    runs = [(await task.run())["run_id"] for _ in range(2)]
    await eventually(lambda: len(inboxes.events_of(task)) == 2)
    details = {event["data"]["run_id"]: event["data"]["detail"] for event in inboxes.events_of(task)}
    assert [details[run] for run in runs] == [short, long]
