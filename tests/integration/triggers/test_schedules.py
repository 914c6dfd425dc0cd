"""Cron and interval tasks on real Schedules."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from temporalio.service import RPCError

from app.kit.clock import now
from tests.support import caipe
from tests.support.agent import held
from tests.support.clock import clear_of
from tests.support.users import task_body
from tests.support.waiting import eventually

EVERY_SECOND = {"type": "interval", "seconds": 1}
HOURLY = {"type": "interval", "hours": 1}


def at(text):
    return datetime.fromisoformat(text)


async def runs_when(task, condition):
    async def met():
        runs = await task.runs()
        return runs if condition(runs) else None

    return await eventually(met)


async def has_no_schedule(task):
    try:
        await task.schedule.describe()
    except RPCError:
        return True
    return False


async def pretend_downtime(task, downtime):
    """As if the task had been made that long ago, and nothing had fired since."""
    then = at((await task.read())["next_run"]) - timedelta(hours=1) - downtime
    await pretend_made_at(task, then)
    return then


async def pretend_made_at(task, then):
    await task.update_stored({"$set": {"created_at": then, "scheduled_since": then, "synced": False}})


@pytest.mark.parametrize(
    "trigger",
    [
        {"type": "interval", "seconds": 2},
        {"type": "cron", "schedule": "*/2 * * * * ?", "timezone": "Australia/Lord_Howe"},
    ],
    ids=["interval", "cron"],
)
async def test_every_occurrence_is_on_record_once(owner, trigger):
    task = await owner.create(trigger)
    runs = await runs_when(task, lambda runs: sum(run["state"] == "success" for run in runs) >= 2)
    runs.sort(key=lambda run: run["scheduled_for"])
    for earlier, later in pairwise(runs):
        assert at(later["scheduled_for"]) - at(earlier["scheduled_for"]) == timedelta(seconds=2) * (
            later["missed_count"] or 1
        )
    assert {(run["trigger"], run["trigger_id"]) for run in runs} == {("schedule", task.id)}
    assert {call.message for call in task.calls} == {"Triage this."}
    assert len({call.body["conversation_id"] for call in task.calls}) == len(task.calls)


async def test_edits_take_effect_without_a_restart(owner):
    task = await owner.create(HOURLY)
    await task.edit(trigger=EVERY_SECOND)
    await task.called()
    assert (await task.edit(enabled=False))["next_run"] is None
    await eventually(lambda: has_no_schedule(task))
    await task.edit(enabled=True)
    await task.called(len(task.calls) + 2)
    await task.delete()
    await eventually(lambda: has_no_schedule(task))


async def test_an_interval_counts_from_creation_and_keeps_its_phase(owner):
    task = await owner.create(HOURLY)
    first = at(task.created["next_run"])
    assert first == (await task.stored())["created_at"].replace(microsecond=0) + timedelta(hours=1)
    await task.run()
    await task.edit(prompt="Another.", enabled=False)
    assert at((await task.edit(enabled=True))["next_run"]) == first
    await task.synced()

    async def described():  # a slow sync of the disabled task may yet remove the Schedule, and then put it back
        with suppress(RPCError):
            return await task.schedule.describe()

    assert (await eventually(described, "the Schedule")).info.next_action_times[0] == first


async def test_at_most_one_scheduled_run_waits_behind_a_running_one(owner, gate):
    task = await owner.create(HOURLY, held(gate))
    await pretend_downtime(task, timedelta(hours=1, minutes=30))
    await task.edit(description="Looks for what is due.")
    await task.called()
    await task.edit(trigger=EVERY_SECOND)  # only now, since a fire is also skipped while the first run is queued
    runs = await runs_when(task, lambda runs: runs[-1]["reason"] == "previous_waiting" and runs[-1]["missed_count"] > 2)
    assert [run["state"] for run in runs if run["reason"] != "missed"] == ["running", "queued", "skipped"]


async def test_after_downtime_the_newest_occurrence_runs_and_the_rest_are_one_record(owner):
    task = await owner.create(HOURLY)
    then = await pretend_downtime(task, timedelta(hours=5, minutes=30))
    runs = await runs_when(task, lambda runs: any(run["state"] == "success" for run in runs))
    assert {(run["state"], run["missed_count"], at(run["scheduled_for"]) - then) for run in runs} == {
        ("skipped", 4, timedelta(hours=4)),
        ("success", None, timedelta(hours=5)),
    }


async def test_what_caipes_own_service_fired_during_a_rollback_is_not_made_up(owner, service):
    task = await owner.create(HOURLY)
    theirs = {
        "task_id": task.id,
        "task_name": "Triage",
        "status": "success",
        "started_at": now() - timedelta(minutes=29),
    }
    await service.database.autonomous_runs.insert_one(theirs | {"_id": task.id, "run_id": task.id})
    await pretend_downtime(task, timedelta(hours=5, minutes=30))
    await task.synced()
    assert len(await task.runs()) == 1


@pytest.mark.parametrize(
    ("kind", "theirs_later", "on_record"), [("cron", 0.01, []), ("interval", 0.01, []), ("interval", -20, ["skipped"])]
)
async def test_what_caipes_own_service_fired_seconds_before_the_switch_does_not_run_again(
    owner, service, kind, theirs_later, on_record
):
    due = now().replace(microsecond=0) - timedelta(seconds=5)
    daily = {"type": "cron", "schedule": f"{due.second} {due.minute} {due.hour} * * ?"}
    task = await owner.create(daily if kind == "cron" else HOURLY)
    theirs = caipe.run(task.id, task.id, "success", 0, started_at=due + timedelta(seconds=theirs_later))
    await service.database.autonomous_runs.insert_one(theirs)
    await pretend_made_at(task, due - timedelta(hours=1))
    await task.synced()
    assert [run["state"] for run in await task.runs() if run["trigger"]] == on_record


async def test_missed_skip_makes_up_nothing(owner):
    task = await owner.create(HOURLY | {"missed": "skip"})
    assert (await task.edit(trigger=HOURLY))["trigger"]["missed"] == "skip"  # as the UI's form sends it
    await pretend_downtime(task, timedelta(hours=5, minutes=30))
    [record] = await runs_when(task, bool)
    assert (record["status"], record["reason"], record["missed_count"]) == ("skipped", "missed", 5)


async def test_enabling_a_task_makes_up_nothing(owner):
    task = await owner.create(HOURLY, enabled=False)
    then = now() - timedelta(hours=5, minutes=30)
    await task.update_stored({"$set": {"created_at": then, "scheduled_since": then}})
    await task.edit(enabled=True)
    await task.synced()
    assert await task.runs() == []


async def test_a_paused_task_skips_its_fires_on_one_record(owner):
    task = await owner.create(HOURLY)
    assert (await owner.post(f"{task.path}/pause"))["next_run"] is None
    await task.edit(trigger=EVERY_SECOND)
    [record] = await runs_when(task, lambda runs: sum(run["missed_count"] for run in runs) > 2)
    assert (record["reason"], task.calls) == ("task_paused", [])
    last = at(record["scheduled_for"])
    first = last - timedelta(seconds=record["missed_count"] - 1)
    assert record["error"].startswith(f"{record['missed_count']} fires from {first:%F %T} to {last:%F %T} UTC")
    await task.delete()


@pytest.mark.parametrize(
    ("written", "schedule", "zone"),
    [
        ({"schedule": "0 9 * * *", "timezone": "europe/berlin"}, "0 9 * * *", "Europe/Berlin"),
        ({"schedule": "CRON_TZ=Asia/Tokyo 0 9 * * *"}, "0 9 * * *", "Asia/Tokyo"),
        ({"schedule": "cron(0 9 ? * 2-6 *)"}, "0 0 9 ? * 2-6 *", "UTC"),
        ({"schedule": "0 0 9 * * MON-FRI"}, "0 0 9 ? * MON-FRI", "UTC"),
    ],
)
async def test_another_schedulers_form_is_stored_in_the_standard_one(owner, written, schedule, zone):
    await clear_of(schedule, zone)
    created, edited = await owner.create({"type": "cron"} | written), await owner.create(HOURLY)
    await edited.edit(trigger={"type": "cron"} | written)
    preview = await owner.post("/schedules/preview", written)
    for trigger in (preview, (await created.stored())["trigger"], (await edited.stored())["trigger"]):
        assert (trigger["schedule"], trigger["timezone"]) == (schedule, zone)
    assert created.created["next_run"] == preview["times"][0]


async def test_h_gives_a_task_the_times_of_its_preview_at_each_save(owner):
    hashed = {"type": "cron", "schedule": "H H * * H"}
    task = await owner.create(hashed)
    await clear_of(task.created["trigger"]["schedule"])
    preview = await owner.post("/schedules/preview", {"schedule": "H H * * H", "task_id": task.id})
    assert (await task.read())["next_run"] == (await task.edit(trigger=hashed))["next_run"] == preview["times"][0]
    assert task.created["schedule_description"] == preview["description"]
    assert "for example" in (await owner.post("/schedules/preview", {"schedule": "H H * * H"}))["description"]


async def test_weekday_numbers_that_dialects_disagree_on_are_refused_with_names_to_use(owner):
    refused = await owner.request("POST", "/tasks", task_body({"type": "cron", "schedule": "0 0 7 * * 1-5"}))
    assert refused.status_code == 400
    assert "`0 0 7 ? * MON-FRI` to fire on Monday through Friday" in refused.json()["detail"]


async def test_backfill_runs_each_occurrence_once_in_order(owner):
    await clear_of("30 1 * * *", "Europe/London")
    task = await owner.create({"type": "cron", "schedule": "30 1 * * *", "timezone": "Europe/London"})
    times = [
        datetime(2025, 3, 29, 1, 30, tzinfo=UTC),
        datetime(2025, 3, 30, 1, tzinfo=UTC),
        datetime(2025, 3, 31, 0, 30, tzinfo=UTC),
    ]
    span = {"start": times[0].isoformat(), "end": times[-1].isoformat()}
    queued = await owner.post(f"{task.path}/backfill", span)
    assert [at(each["scheduled_for"]) for each in queued] == times
    assert at((await owner.run_in(queued[-1]["run_id"], "success"))["scheduled_for"]) == times[-1]
    assert [time.isoformat() in call.message for time, call in zip(times, task.calls, strict=True)] == [True] * 3

    assert await owner.post(f"{task.path}/backfill", span) == [each | {"already_ran": True} for each in queued]
    for bad in ({"start": "2020-01-01T00:00:00Z"}, {"end": "2190-01-01T00:00:00Z"}, {"start": "2025-06-01T00:00:00Z"}):
        assert (await owner.request("POST", f"{task.path}/backfill", span | bad)).status_code == 400
    assert len(await task.runs()) == 3


async def test_the_preview_gives_local_times_and_words(owner):
    asked = {"schedule": "0 0 9 ? * 6L", "timezone": "America/Santiago", "after": "2027-03-01T00:00:00Z", "count": 2}
    preview = await owner.post("/schedules/preview", asked)
    assert preview["times"] == ["2027-03-26T09:00:00-03:00", "2027-04-30T09:00:00-04:00"]
    assert "last Friday" in preview["description"]
    refused = await owner.request("POST", "/schedules/preview", {"schedule": "0 25 * * *"})
    assert (refused.status_code, "hour" in refused.json()["detail"]) == (400, True)


async def test_the_minimum_gap_and_the_switch_hold_at_save_and_at_load(launch):
    service = await launch()
    owner = service.user()
    minutely, hourly = await owner.create({"type": "cron", "schedule": "0,1 3 1 1 *"}), await owner.create(HOURLY)

    await service.restart(MINIMUM_SCHEDULE_INTERVAL_SECONDS="3600")
    await eventually(lambda: has_no_schedule(minutely))
    shown = await minutely.read()
    assert (shown["enabled"], shown["next_run"]) == (True, None)
    assert (await hourly.read())["next_run"] == hourly.created["next_run"]
    refused = await owner.request("POST", "/tasks", task_body({"type": "cron", "schedule": "10,50 0,23 * * *"}))
    assert (refused.status_code, "1200 seconds apart" in refused.json()["detail"]) == (400, True)
    await minutely.edit(enabled=False)

    await service.restart(SCHEDULING_ENABLED="false")
    await eventually(lambda: has_no_schedule(hourly))
    assert (await hourly.read())["next_run"] is None
    assert (await hourly.run())["state"] == "success"


async def test_an_unpaused_schedule_is_owed_what_it_fires_however_late_that_is_noticed(launch):
    service = await launch()
    task = await service.user().create(EVERY_SECOND)
    await task.synced()
    await task.schedule.pause()
    await eventually(lambda: service.database.autonomous_tasks.find_one({"schedule_paused": True}))
    await service.reconciled()  # a few occurrences pass
    await service.workers[0].stop()
    unpaused = now()
    await task.schedule.unpause()

    async def fires():
        actions = (await task.schedule.describe()).info.recent_actions
        return [action.scheduled_at for action in actions if action.scheduled_at > unpaused]

    first = min(await eventually(fires))
    await eventually(lambda: now() > first + timedelta(seconds=2), "two more occurrences to be due")
    await service.workers[0].start()

    runs = await runs_when(task, lambda runs: any(at(run["scheduled_for"]) >= first for run in runs))
    earliest = min((at(run["scheduled_for"]), run["missed_count"] or 1) for run in runs if at(run["queued_at"]) > first)
    assert earliest[0] - timedelta(seconds=earliest[1] - 1) == first
