"""A database that CAIPE's own service wrote opens as it is, and can be handed back."""

import asyncio
import hmac
import json
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import quote

import pytest
from apscheduler.triggers.cron import CronTrigger
from bson import ObjectId

from app.kit.ports import free_port
from app.kit.storage.mongo import expire
from tests.support import caipe
from tests.support.caipe import ABSENT, cron, interval, task, webhook
from tests.support.clock import clear_of
from tests.support.deployment import Deployment, deploy
from tests.support.users import MANUAL, TaskHandle

SECRET = "a secret from before, with an é"
ODD_IDS = ["My Nightly Job", "team.reports.v2", "rapport-été-日報", "50% of 'it' #1?"]
ESCAPES = "loud\x1b]0;title\x07\x9b2J\u202e\nTask forged"
CRONS = {
    "weekdays": "0 9 * * 1-5",
    "monday": "30 6 * * 0",
    "named": "0 9 * * mon-fri",
    "month-end": "0 9 last * *",
    "friday-13": "0 9 13 * 4",
}
PROBLEMS = {
    (None, "open_runs", "warning"),
    (None, "token_exchange", "warning"),
    (None, "fresh_conversations", "warning"),
    ("extras", "silence_limit", "warning"),
    ("weekdays", "surprising_days", "warning"),
    ("monday", "surprising_days", "warning"),
    ("friday-13", "surprising_days", "warning"),
    ("plaintext", "plaintext_secret", "warning"),
    ("oldest", "plaintext_secret", "warning"),
    ("switched-off", "invalid_schedule", "warning"),
    ("no-agent", "no_agent", "error"),
    ("orphan", "no_owner_sub", "error"),
    ("no-secret", "no_secret", "error"),
    ("copied-envelope", "secret_not_opened", "error"),
    ("unknown-provider", "provider_not_enabled", "error"),
    ("too-often", "too_frequent", "error"),
    ("bad-cron", "invalid_schedule", "error"),
    ("no-prompt", "unreadable", "error"),
    ("0" * 24, "unreadable", "error"),
    (ESCAPES, "unreadable", "error"),
}


def stored_tasks(kms):
    def sealed(task_id, trigger=None, **fields):
        return task(task_id, webhook(secret_envelope=caipe.envelope(kms, task_id, SECRET), **trigger or {}), **fields)

    optional = dict.fromkeys(["description", "agent", "llm_provider", "enabled", "metadata", "last_ack"], ABSENT)
    return [
        *map(sealed, ["sealed", "deduplicated", "history", *ODD_IDS]),
        *(task(task_id, cron(schedule, "Europe/London")) for task_id, schedule in CRONS.items()),
        *(task(f"{task_id} daily", cron("0 9 * * *", ABSENT)) for task_id in ODD_IDS),
        task("edited-last", cron("0 9 last * * ")),
        task("edited-both", cron("0 9 8-14 * tue")),
        task("rolled-back", cron("0 9 * * tue")),
        task("ticking é", interval(seconds=2)),
        task("switched-off", cron("whenever"), enabled=False),
        task("plaintext", webhook(secret=SECRET)),
        task("oldest", {"type": "webhook", "secret": SECRET}, **optional),
        task("extras", interval(hours=24), timeout_seconds=0.001, metadata={"team": "sre"}, labels={"a": [1]}),
        sealed("legacy-filter", {"filter": {"event": "Issues", "actions": [" Opened"]}, "dedup_header": "Not a name"}),
        sealed("orphan", owner_id=ABSENT, owner_sub=ABSENT),
        sealed("unknown-provider", {"provider": "bitbucket"}),
        task("no-agent", interval(hours=24), agent="github", dynamic_agent_id=ABSENT),
        task("no-secret", webhook()),
        task("copied-envelope", webhook(secret_envelope=caipe.envelope(kms, "sealed", SECRET))),
        task("too-often", interval(seconds=1)),
        task("bad-cron", cron("61 9 * * *")),
        task("no-prompt", cron("0 9 * * *"), prompt=ABSENT),
        task(ObjectId("0" * 24), cron("0 9 * * *")),
        task(ESCAPES, {"type": ESCAPES}, owner_id=ESCAPES),
    ]


def stored_runs():
    complete = {
        "owner_id": f"{caipe.OWNER}@example.com",
        "finished_at": datetime.now(UTC),
        "response_preview": "Fine.",
        "response_full": "Fine.",
        "error": None,
        "events": [{"kind": "artifact-update", "artifact": {"artifactId": "final_result"}}],
        "root_run_id": "complete",
        "execution_context_id": "11111111-2222-5333-8444-555555555555",
    }
    return [
        caipe.run("minimal", "history", "failed", 3),
        caipe.run("stuck", "history", "running", 2, finished_at=None),
        caipe.run("complete", "history", "success", 1, **complete),
        caipe.run("unreadable", "history", "success", 4, events="none"),
        caipe.run("first", "deduplicated", "success", 1),
    ]


@dataclass
class Checked:
    status: int
    output: str
    errors: str

    @property
    def findings(self):
        return {(each["task_id"], each["code"], each["severity"]) for each in json.loads(self.output)["findings"]}


async def migrate(deployment, *options, **settings):
    nowhere = {"TEMPORAL_ADDRESS": f"127.0.0.1:{free_port()}"}
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        *("-P", "-c", "from app.cli.main import main; main()", "migrate", *options),
        env=deployment.env | nowhere | settings,
        cwd=deployment.folder,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    output, errors = await process.communicate()
    return Checked(process.returncode, output.decode(), errors.decode())


async def snapshot(database):
    return {
        name: (await database[name].find().to_list(), await database[name].index_information())
        for name in await database.list_collection_names()
    }


@dataclass
class Switched:
    """The running service, and what the check made of its database before any of it had started."""

    deployment: Deployment
    seeded: dict
    after_checks: dict
    as_json: Checked
    as_text: Checked
    as_json_once_adopted: Checked

    def task(self, task_id, user=None):
        handle = TaskHandle(user or self.deployment.user(caipe.OWNER), task(task_id, None))
        handle.path, handle.secret = f"/tasks/{quote(task_id, safe='')}", SECRET
        return handle


@pytest.fixture(scope="module")
async def switched(servers, kms, tmp_path_factory):
    settings = kms | {"MINIMUM_SCHEDULE_INTERVAL_SECONDS": "2", "CHAT_HISTORY_PUBLISH_ENABLED": "true"}
    async with deploy(servers, tmp_path_factory.mktemp("migration"), apis=0, workers=0, **settings) as deployment:
        database = deployment.database
        await caipe.create_indexes(database, dedup_days=3)
        await database.autonomous_tasks.insert_many(stored_tasks(kms))
        await database.autonomous_runs.insert_many(stored_runs())
        rows = {"answered": "first", "half-written": None, "lost": "never-started"}
        await database.trigger_instances.insert_many(caipe.dedup_row("deduplicated", *row) for row in rows.items())

        seeded = await snapshot(database)
        reports = await asyncio.gather(migrate(deployment, "--check", "--json"), migrate(deployment, "--check"))
        after_checks = await snapshot(database)

        await asyncio.gather(*(add() for add in [deployment.add_api, deployment.add_worker] * 2))
        await deployment.reconciled()
        yield Switched(deployment, seeded, after_checks, *reports, await migrate(deployment, "--check", "--json"))


async def next_run(handle):
    return datetime.fromisoformat((await handle.read())["next_run"])


def next_run_in_caipe(schedule, timezone="UTC"):
    return CronTrigger.from_crontab(schedule, timezone).get_next_fire_time(None, datetime.now(UTC))


async def save_in_the_form(handle, **fields):
    shown = await handle.read()
    form = {
        name: shown[name] for name in ("id", "name", "agent", "dynamic_agent_id", "prompt", "llm_provider", "enabled")
    }
    trigger = {name: shown["trigger"][name].strip() for name in ("type", "schedule", "timezone")}
    await handle.owner.call("PUT", handle.path, form | {"trigger": trigger} | fields)


def test_the_check_changes_nothing(switched):
    assert switched.after_checks == switched.seeded


def test_the_check_reports_each_task_that_cannot_run_and_each_surprising_cron(switched):
    assert (switched.as_json.status, switched.as_json.errors) == (1, "")
    assert switched.as_json.findings == PROBLEMS
    assert json.loads(switched.as_json.output)["tasks"] == len(switched.seeded["autonomous_tasks"][0])


def test_the_check_says_the_same_once_the_tasks_are_adopted(switched):
    assert switched.as_json_once_adopted.findings == PROBLEMS - {(None, "open_runs", "warning")}


def test_the_report_says_what_to_do_and_is_safe_to_print(switched):
    lines = switched.as_text.output.splitlines()
    assert switched.as_text.status == 1
    assert "Tuesday through Saturday; to fire on Monday through Friday, use `0 9 * * mon-fri`" in " ".join(lines)
    assert lines[-1].endswith("10 errors, 10 warnings. Nothing was changed.")
    assert not any(line.startswith("Task forged") for line in lines)
    for report in (switched.as_text, switched.as_json):
        assert report.output.replace("\n", "").isprintable()
        assert "a secret from before" not in report.output


async def test_the_exit_status_tells_a_clean_database_from_one_that_was_not_checked(switched):
    nobody = {"MONGODB_URI": f"mongodb://127.0.0.1:{free_port()}", "MONGODB_CONNECT_MAX_ATTEMPTS": "1"}
    clean, unreachable, unasked = await asyncio.gather(
        migrate(switched.deployment, "--check", MONGODB_DATABASE="nothing-here"),
        migrate(switched.deployment, "--check", **nobody),
        migrate(switched.deployment),
    )
    assert (clean.status, unreachable.status, unasked.status) == (0, 2, 2)
    assert "MONGODB_URI" in unreachable.errors
    assert "--check" in unasked.errors


@pytest.mark.parametrize("task_id", ["sealed", *ODD_IDS])
async def test_a_webhook_keeps_its_url_and_its_secret(switched, task_id):
    hook = switched.task(task_id)
    hook.id = quote(task_id, safe="")
    assert (await hook.deliver(secret="another")).status_code == 401
    assert (await hook.owner.finished(await hook.accept()))["state"] == "success"
    assert [call.subject for call in hook.calls] == [hook.owner.subject]


async def test_a_plaintext_secret_works_and_the_next_save_seals_it(switched):
    hook = switched.task("plaintext")
    await hook.accept()
    assert "webhook_setup" not in await hook.edit(name="Renamed")
    trigger = (await hook.stored())["trigger"]
    assert ("secret" in trigger, trigger["secret_envelope"]["keyProvider"]) == (False, "aws-kms")
    await hook.accept()


async def test_a_task_with_only_the_oldest_fields_runs(switched):
    hook = switched.task("oldest")
    reply = await hook.send(b"{}", {"X-Webhook-Signature-256": hmac.new(SECRET.encode(), b"{}", "sha256").hexdigest()})
    assert (await hook.owner.finished(reply.json()["run_id"]))["state"] == "success"


async def test_a_legacy_filter_holds(switched):
    hook = switched.task("legacy-filter")
    for reply in (await hook.deliver({"action": "closed"}), await hook.deliver(event="push")):
        assert reply.json()["reason"] == "filter_mismatch"
    await hook.accept({"action": "opened"})


async def test_a_schedule_starts_by_itself(switched):
    ticking = switched.task("ticking é")
    await ticking.called(2)
    await ticking.edit(enabled=False)
    assert {run["trigger"] for run in await ticking.runs()} == {"schedule"}


@pytest.mark.parametrize("task_id", CRONS)
async def test_a_cron_keeps_its_days_here_and_after_a_rollback(switched, task_id):
    minute, hour, *_ = CRONS[task_id].split()
    await clear_of(f"{minute} {hour} * * *", "Europe/London")
    timed = switched.task(task_id)
    expected = next_run_in_caipe(CRONS[task_id], "Europe/London")
    assert await next_run(timed) == expected
    assert expected in (await timed.schedule.describe()).info.next_action_times
    assert next_run_in_caipe((await timed.stored())["trigger"]["schedule"], "Europe/London") == expected


@pytest.mark.parametrize("task_id", ODD_IDS)
async def test_an_id_of_any_shape_gets_a_schedule(switched, task_id):
    await clear_of("0 9 * * *")
    timed = switched.task(f"{task_id} daily")
    assert (await timed.schedule.describe()).info.next_action_times[0] == next_run_in_caipe("0 9 * * *")


@pytest.mark.parametrize(("task_id", "schedule"), [("edited-last", "0 9 last * *"), ("edited-both", "0 9 8-14 * tue")])
async def test_the_old_rules_hold_until_the_expression_is_edited(switched, task_id, schedule):
    await clear_of("0 9 * * *")
    timed = switched.task(task_id)
    await save_in_the_form(timed, prompt="Something else.")
    assert await next_run(timed) == next_run_in_caipe(schedule)
    assert (await timed.stored())["caipe_schedule"].strip() == schedule

    await save_in_the_form(timed, trigger=cron("0 9 13 * 0"))
    assert await next_run(timed) == min(next_run_in_caipe("0 9 13 * *"), next_run_in_caipe("0 9 * * sun"))


async def test_a_form_that_was_opened_before_the_switch_keeps_the_days(switched):
    tasks = switched.deployment.database.autonomous_tasks
    await tasks.insert_one(task("stale-form", trigger := cron("0 9 * * 1-5")))
    timed = switched.task("stale-form")
    await save_in_the_form(timed, trigger=trigger)
    assert (await timed.read())["trigger"]["schedule"] == "0 9 * * tue-sat"
    assert (await timed.edit(trigger=trigger))["trigger"]["schedule"] == "0 9 * * 1-5"
    await timed.delete()


async def test_a_task_that_caipe_rewrites_after_a_rollback_is_adopted_again(switched):
    await clear_of("0 9 * * *")
    timed = switched.task("rolled-back")
    tasks = switched.deployment.database.autonomous_tasks
    await tasks.replace_one({"_id": timed.id}, task(timed.id, cron("0 9 * * 3")))
    await timed.synced()
    assert (await timed.stored())["trigger"]["schedule"] == "0 9 * * thu"
    assert (await timed.schedule.describe()).info.next_action_times[0] == next_run_in_caipe("0 9 * * 3")


async def test_unknown_fields_and_the_old_timeout_stay_for_a_rollback_and_do_not_come_to_life(switched):
    extras = switched.task("extras")
    assert (await extras.edit(name="Renamed"))["timeout_seconds"] is None
    assert (await extras.run())["state"] == "success"
    stored = await extras.stored()
    assert (stored["labels"], stored["metadata"], stored["id"]) == ({"a": [1]}, {"team": "sre"}, "extras")
    assert (stored["timeout_seconds"], stored["caipe_timeout_seconds"]) == (1, 0.001)


async def test_a_delivery_that_caipe_ran_is_still_a_duplicate(switched):
    reply = await switched.task("deduplicated").deliver(delivery="answered")
    assert (reply.status_code, reply.json()["status"], reply.json()["run_id"]) == (200, "deduped", "first")


@pytest.mark.parametrize("delivery", ["half-written", "lost"])
async def test_a_delivery_that_caipe_claimed_but_never_ran_runs_once(switched, delivery):
    hook = switched.task("deduplicated")
    replies = await asyncio.gather(*(hook.deliver({"which": delivery}, delivery=delivery) for _ in range(4)))
    assert sorted(reply.status_code for reply in replies) == [200, 200, 200, 202]
    [run_id] = {reply.json()["run_id"] for reply in replies}
    assert (await hook.owner.finished(run_id))["state"] == "success"
    assert sum(delivery in call.message for call in hook.calls) == 1


async def test_old_runs_are_listed_and_a_stuck_one_is_closed(switched):
    unreadable, minimal, stuck, complete = (await switched.task("history").runs())[:4]
    assert (unreadable["run_id"], unreadable["events"]) == ("unreadable", [])
    assert (minimal["run_id"], minimal["status"], minimal["events"]) == ("minimal", "failed", [])
    assert (stuck["status"], stuck["state"], bool(stuck["finished_at"])) == ("failed", "needs_review", True)
    assert (complete["status"], complete["response_full"], len(complete["events"])) == ("success", "Fine.", 1)


async def test_an_old_run_can_be_followed_up(switched):
    hook = switched.task("history")
    await hook.owner.post(f"{hook.path}/runs/complete/follow-up", {"user_text": "And then?"})
    [call] = await hook.called()
    assert call.body["conversation_id"] == "11111111-2222-5333-8444-555555555555"


async def test_tasks_that_cannot_run_affect_no_other(switched):
    owner = switched.deployment.user(caipe.OWNER)
    listed = {each["id"]: each for each in await owner.get("/tasks")}
    assert {"sealed", "copied-envelope", "no-agent", *CRONS} <= listed.keys()
    assert "no-prompt" not in listed
    assert [listed[task_id]["next_run"] for task_id in ("too-often", "bad-cron", "switched-off")] == [None] * 3

    refusals = {"copied-envelope": 503, "no-secret": 401, "unknown-provider": 404, "no-prompt": 503}
    assert {each: (await switched.task(each).deliver()).status_code for each in refusals} == refusals
    assert "names no agent" in (await switched.task("no-agent").run())["error"]


async def test_an_unreadable_task_says_why_and_can_be_deleted(switched):
    broken = switched.task("no-prompt")
    reply = await broken.owner.request("GET", broken.path)
    assert (reply.status_code, "prompt: is required" in reply.text) == (409, True)
    await broken.delete()
    assert await broken.stored() is None


async def test_an_admin_hands_a_task_over_and_its_url_and_secret_stay(switched):
    heir, admin = switched.deployment.user(), switched.deployment.user(admin=True)
    hook = switched.task("orphan", heir)
    assert (await admin.finished(await hook.accept()))["state"] == "failed"

    new_owner = {"owner_id": heir.email, "owner_sub": heir.subject}
    assert (await heir.request("PUT", f"{hook.path}/owner", new_owner)).status_code == 403
    await admin.call("PUT", f"{hook.path}/owner", new_owner)
    assert [each["id"] for each in await heir.get("/tasks")] == ["orphan"]
    assert (await admin.finished(await hook.accept()))["state"] == "success"
    assert [call.subject for call in hook.calls] == [heir.subject]


async def test_the_old_indexes_stay_and_a_changed_retention_applies(switched):
    current = await snapshot(switched.deployment.database)
    for name, (_, indexes) in switched.seeded.items():
        assert indexes.keys() <= current[name][1].keys()
    assert current["trigger_instances"][1]["received_at_1"]["expireAfterSeconds"] == 7 * 86400


async def test_replicas_may_change_a_retention_at_the_same_moment(switched):
    rows = switched.deployment.database.expiring
    await rows.create_index("at", expireAfterSeconds=60)
    await asyncio.gather(*(expire(rows, "at", 120) for _ in range(4)))
    assert (await rows.index_information())["at_1"]["expireAfterSeconds"] == 120


async def test_the_rollback_check_reports_what_caipe_could_not_take_back(switched):
    owner = switched.deployment.user()
    manual = await owner.create(MANUAL, enabled=False)
    quartz = await owner.create(cron("0 0 9 ? * 2"))
    numbered = await owner.create(cron("0 9 * * 1"))
    plain = await owner.create(cron("0 9 * * mon"))
    gitlab = await owner.create(webhook(provider="gitlab"), read_only=True)
    await owner.post(f"{gitlab.path}/pause")
    await gitlab.start()

    report = await migrate(switched.deployment, "--check", "--rollback", "--json", "--caipe", "later")
    of_interest = {None, manual.id, quartz.id, numbered.id, plain.id, gitlab.id, "sealed", "extras", *CRONS}
    assert report.status == 1
    assert {finding for finding in report.findings if finding[0] in of_interest} == {
        (None, "open_runs", "error"),
        (manual.id, "unknown_trigger", "error"),
        (quartz.id, "unknown_schedule", "error"),
        (numbered.id, "other_days", "error"),
        (gitlab.id, "unknown_provider", "error"),
        (gitlab.id, "paused", "warning"),
        (gitlab.id, "ignored_fields", "warning"),
    }
