import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.cron.cron_timetable import cron_timetable
from app.cron.dialects import StandardCron, standardize
from app.cron.expression import parse
from app.cron.timetable import InvalidSchedule
from tests.support.crons import ZONES, crons

seeded = settings(derandomize=True, deadline=None, max_examples=150)


def stored(schedule, task_id="task"):
    return standardize(schedule, "UTC", task_id).schedule


@pytest.mark.parametrize(
    ("written", "standard"),
    [
        ("cron(0 12 * * ? *)", "0 0 12 * * ? *"),
        (" CRON( 15 10 ? * 6L 2030 ) ", "0 15 10 ? * 6L 2030"),
        ("cron(0 18 ? * 2-6 *)", "0 0 18 ? * 2-6 *"),
        ("cron(0 9 * * mon-fri *)", "0 0 9 ? * MON-FRI *"),
        ("0 18 ? * MON-FRI *", "0 0 18 ? * MON-FRI *"),
        ("0 12 * * ? *", "0 0 12 * * ? *"),
        ("0 0 7 * * *", "0 0 7 * * ?"),
        ("0 0 7 ? * ?", "0 0 7 * * ?"),
        ("0 0 7 L * *", "0 0 7 L * ?"),
        ("0 0 7 * * mon-fri", "0 0 7 ? * MON-FRI"),
        ("0 0 7 * * FRI#3", "0 0 7 ? * FRI#3"),
        ("0 0 7 * * 0,6", "0 0 7 ? * SUN,SAT"),
        ("0 0 7 * * 1-7", "0 0 7 ? * SUN-SAT"),
        ("0 0 7 * * * 2030", "0 0 7 * * ? 2030"),
        ("H(5-5) 9 * * 1-5", "5 9 * * 1-5"),
        ("TZ=UTC\n@daily", "@daily"),
    ],
)
def test_another_schedulers_form_is_stored_as_unix_or_quartz(written, standard):
    assert stored(written) == standard
    assert cron_timetable(standard, "UTC").describe()


@pytest.mark.parametrize(
    ("written", "told"),
    [
        ("0 0 7 * * 1-5", "`0 0 7 ? * MON-FRI` to fire on Monday through Friday, or `0 0 7 ? * SUN-THU` to fire on"),
        ("0 0 7 * * 5L", "`0 0 7 ? * FRIL` to fire on the last Friday of the month, or `0 0 7 ? * THUL`"),
        ("0 0 7 * * */2", "`0 0 7 ? * SUN-MON,WED,FRI` to fire"),
        ("cron(0 7 * * 2 *)", "`0 0 7 ? * TUE *` to fire on Tuesday, or `0 0 7 ? * MON *` to fire on Monday"),
        ("0 0 7 * * 8", "day of week: '8' is not in 0-7"),
        ("0 0 7 1-7 * 1", "Restrict only one, and write weekdays as names"),
        ("H 7 1-7 * 1", "Restrict only one"),
        ("H 7 H/2 * 1", "Restrict only one"),
        ("H(30-10) * * * *", "minute: 'H(30-10)' runs backwards"),
        ("H(0-60) * * * *", "minute: '60' is not in 0-59"),
        ("H/0 * * * *", "minute: 'H/0' needs a step from 1 to 60"),
        ("0 H(9-11)/4 * * *", "needs a step from 1 to 3"),
        ("0 9 * * MON-FRI *", "write `0 9 * * MON-FRI`, or `cron(0 9 * * MON-FRI *)`"),
        ("cron(0 9 * * *)", "needs 6 fields"),
        ("rate(5 minutes)", "use an interval trigger"),
        ("@every 1h", "use an interval trigger"),
        ("CRON_TZ=Mars/Olympus 0 9 * * *", "not an IANA name"),
        ("H/2," * 240 + "0 * * * *", "longer than 1000 characters when it is written out"),
    ],
    ids=lambda value: value[:24],
)
def test_a_form_without_one_meaning_is_refused_with_what_to_write(written, told):
    with pytest.raises(InvalidSchedule) as refusal:
        stored(written)
    assert told in str(refusal.value)


def test_two_zones_must_agree():
    assert standardize("CRON_TZ=asia/tokyo 0 9 * * *", "Asia/Tokyo", "task").timezone == "Asia/Tokyo"
    with pytest.raises(InvalidSchedule, match="names the zone UTC, but the timezone is Asia/Tokyo"):
        standardize("CRON_TZ=UTC 0 9 * * *", "Asia/Tokyo", "task")


@seeded
@given(crons())
def test_unix_and_quartz_are_stored_as_they_were_written(cron):
    assert standardize(f" {cron.text}\t", "UTC", "task") == StandardCron(f" {cron.text}\t", None, by_task=False)


@seeded
@given(crons(), st.sampled_from(ZONES), st.sampled_from(["CRON_TZ={} ", "tz={}\n", 'CRON_TZ="{}"  ']))
def test_a_zone_in_front_becomes_the_timezone(cron, zone, prefix):
    assert standardize(prefix.format(zone.lower()) + cron.text, "UTC", "task") == StandardCron(cron.text, zone, False)


@seeded
@given(crons().filter(lambda cron: "?" in cron.text), st.sampled_from(["cron({} *)", "{} *"]))
def test_eventbridge_means_what_quartz_does_on_the_minute(cron, form):
    without_seconds = cron.text.partition(" ")[2]
    assert parse(stored(form.format(without_seconds))) == parse(f"0 {without_seconds}")


@seeded
@given(crons().filter(lambda cron: "?" in cron.text))
def test_without_its_question_mark_quartz_keeps_its_days_or_is_among_the_advice(cron):
    try:
        choices = [stored(cron.text.replace("?", "*"))]
    except InvalidSchedule as refusal:
        choices = re.findall(r"`(.*?)`", str(refusal))
    assert parse(cron.text).days.sample() in [parse(choice).days.sample() for choice in choices]


@seeded
@given(st.sets(st.integers(0, 7), min_size=1))
def test_springs_weekday_numbers_keep_their_days_or_are_the_first_advice(numbers):
    try:
        choice = stored(f"0 0 7 * * {','.join(map(str, numbers))}")
    except InvalidSchedule as refusal:
        choice = re.findall(r"`(.*?)`", str(refusal))[0]
    assert {day.isoweekday() for day in parse(choice).days.sample()} == {number or 7 for number in numbers}


@seeded
@given(st.text(), st.integers(0, 59), st.integers(0, 59), st.integers(1, 60))
def test_h_picks_evenly_spaced_values_within_its_range(task_id, one, other, step):
    first, last = sorted([one, other])
    step = min(step, last - first + 1)
    minutes = parse(stored(f"H({first}-{last})/{step} * * * *", task_id)).times.minutes
    assert first <= minutes[0] < first + step
    assert minutes == tuple(range(minutes[0], last + 1, step))


@pytest.mark.parametrize(
    ("written", "position", "count"),
    [("H * * * *", 0, 60), ("0 h * * *", 1, 24), ("0 0 H * *", 2, 28), ("0 0 1 H *", 3, 12), ("0 0 * * H", 4, 7)],
)
def test_h_spreads_tasks_over_a_field(written, position, count):
    picked = Counter(stored(written, f"task-{number}").split()[position] for number in range(50 * count))
    assert len(picked) == count
    assert max(picked.values()) < 100


def test_h_gives_a_task_the_same_times_in_every_release():
    assert stored("H H * * H", "nightly-report") == "36 10 * * WED"


@settings(derandomize=True, deadline=None, max_examples=500)
@given(
    st.sampled_from(["{}", "cron({})", "TZ=UTC {}"]),
    st.lists(st.sampled_from([*"**?H017²٣", "H/2", "H(1-7)", "H(0-٣)/2", "MON/2", "L", "1#2", "(", "*,L"]), max_size=7),
)
def test_any_text_is_either_refused_or_stored_in_a_form_that_needs_no_rewriting(form, parts):
    try:
        standard = stored(form.format(" ".join(parts)))
        parse(standard)
    except InvalidSchedule:
        return
    assert stored(standard, "another task") == standard
