"""Stored expressions, held against APScheduler, which CAIPE's own service ran them with."""

import re
from datetime import UTC
from itertools import islice, starmap, zip_longest
from operator import ne

import pytest
from apscheduler.triggers.cron import CronTrigger
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from app.cron.caipe import advice_on_days, in_caipe_dialect, needs_caipe_rules, rewrite_weekdays
from app.cron.cron_timetable import cron_timetable
from app.cron.timetable import InvalidSchedule
from tests.support.crons import listed, utc

START, END = utc("2027-01-01T00:00:01"), utc("2029-01-01")


def field(low, high, *words):
    number, step = st.integers(low, high), st.integers(1, 3)
    ends = st.lists(number, min_size=2, max_size=2).map(sorted)
    term = st.one_of(
        number.map(str),
        ends.map(lambda ends: "{}-{}".format(*ends)),
        st.builds(lambda ends, step: "{}-{}/{}".format(*ends, step), ends, step),
        st.builds("{}/{}".format, number | st.just("*"), step),
        st.sampled_from(["*", *words]),
    )
    return st.just("*") | st.lists(term, min_size=1, max_size=2).map(",".join)


stored_expressions = st.builds(
    "30 9 {} {} {}".format,
    field(1, 31, "last", "LAST", "last-3", "1-7"),
    field(1, 12, "feb", "Mar-oct", "jan-dec/3", "jun/2"),
    field(0, 6, "mon", "SUN", "fri-sun", "mon-sun", "mon-fri/2", "tue#2", "wed-5"),
)


def original_fires(expression):
    try:
        trigger = CronTrigger.from_crontab(expression, timezone=UTC)
    except ValueError:
        reject()
    trigger.end_date = END
    fires = [trigger.get_next_fire_time(None, START)]
    while fires[-1]:
        fires.append(trigger.get_next_fire_time(fires[-1], fires[-1]))
    return fires[:-1]


def our_fires(expression, *, caipe_rules):
    try:
        return listed(cron_timetable(expression, "UTC", caipe_rules=caipe_rules), START, END)
    except InvalidSchedule as refusal:
        if "never fires" not in str(refusal):
            raise
        return []


@settings(derandomize=True, deadline=None, max_examples=150)
@given(stored_expressions)
def test_a_stored_expression_keeps_its_days_in_both_services(expression):
    fires, rewritten = original_fires(expression), rewrite_weekdays(expression)

    assert our_fires(rewritten, caipe_rules=needs_caipe_rules(rewritten)) == fires
    assert our_fires(rewritten, caipe_rules=True) == fires
    assert original_fires(rewritten) == fires
    assert rewrite_weekdays(rewritten) == rewritten
    assert not re.search(r"\d", rewritten.split()[-1])


@settings(derandomize=True, deadline=None, max_examples=150)
@given(stored_expressions)
def test_the_advised_expression_is_an_edit_that_changes_the_days(expression):
    sentence, stored = advice_on_days(expression), rewrite_weekdays(expression)
    if sentence is None or not our_fires(stored, caipe_rules=True):
        reject()
    advice = sentence.split("`")[1]
    assert advice != stored
    before, after = cron_timetable(stored, "UTC", caipe_rules=True), cron_timetable(advice, "UTC")
    assert any(starmap(ne, islice(zip_longest(after.after(START), before.after(START)), 400)))


@pytest.mark.parametrize(
    ("weekdays", "names"),
    [
        ("0", "mon"),
        ("1-5", "tue-sat"),
        ("0-6", "mon-sun"),
        ("0,FRI,6", "mon,fri,sun"),
        ("*/2", "mon,wed,fri,sun"),
        ("1-5/2", "tue,thu,sat"),
        ("3/2", "thu,sat"),
        ("4-6/2", "fri,sun"),
        ("mon-fri/2", "mon-fri"),
        ("MON-FRI", "MON-FRI"),
        ("*", "*"),
    ],
)
def test_weekdays_are_rewritten_as_names(weekdays, names):
    assert rewrite_weekdays(f"0 9 * Jan {weekdays}") == f"0 9 * Jan {names}"


@pytest.mark.parametrize(
    "expression", ["", "@weekly", "0 9 * * 7", "0 9 * * 5-1", "0 9 L * 1", "0 22-2 * * 1", "61 9 * * 1", "0 0 9 ? * 2"]
)
def test_an_expression_that_the_original_refused_is_left_alone(expression):
    assert rewrite_weekdays(expression) == expression
    assert not needs_caipe_rules(expression)
    assert advice_on_days(expression) is None


@pytest.mark.parametrize(
    "expression",
    [
        *("*/59 * * * *", "*/60 * * * *", "0 */23 * * *", "0 */24 * * *", "0 9 */30 * *", "0 9 */31 * *"),
        *("0 9 * */11 *", "0 9 * */12 *", "0 9 * * */6", "0 9 * * */7", "0 9 * * 4/2", "0 9 * * 5/2"),
        *("0 1-2/5 * * *", "0 0-0/5 * * *", "/5 9 * * *", "0 9 * * 1-fri", "0 9 * 1-dec/3 *", "0 9 * * mon-5"),
    ],
)
def test_the_dialect_holds_just_what_the_original_could_read(expression):
    try:
        readable = bool(CronTrigger.from_crontab(expression, timezone=UTC))
    except ValueError:
        readable = False
    assert in_caipe_dialect(expression) is readable


@pytest.mark.parametrize(
    ("expression", "needed"),
    [
        ("0 9 last * *", True),
        ("0 9 13 * fri", True),
        ("0 9 1-31 * fri", True),
        ("0 9 30 feb mon", True),
        ("0 9 1 jan-dec/3 *", True),
        ("0 9 * * tue-sat", False),
        ("0 9 * * fri-sun", False),
        ("0 9 13 * *", False),
        ("0 9 */2 * fri", False),
    ],
)
def test_the_original_rules_are_kept_only_where_they_matter(expression, needed):
    assert needs_caipe_rules(expression) is needed


def test_a_surprise_says_what_happened_and_what_to_use():
    assert advice_on_days("0 9 * * 1-5") == (
        "It has been firing on Tuesday through Saturday; to fire on Monday through Friday, use `0 9 * * mon-fri`."
    )


@pytest.mark.parametrize(
    ("expression", "advice"),
    [
        ("0 9 * * 0", "0 9 * * sun"),
        ("0 9 1-7 * 1", "0 9 * * mon#1"),
        ("0 9 13 * fri", "0 9 13 * 5"),
        ("0 9 1 * */2", "0 9 1 * */2"),
        ("0 9 * * mon-fri/2", "0 9 * * mon,wed,fri"),
        ("0 9 last-3 * *", "0 9 L-3 * *"),
        ("0 9 1 jan-dec/3 *", "0 9 1 1,4,7,10 *"),
    ],
)
def test_the_advice_is_what_the_author_probably_meant(expression, advice):
    assert advice_on_days(expression).endswith(f"use `{advice}`.")


@pytest.mark.parametrize(
    "expression",
    ["0 9 * * *", "0 9 * * mon-fri", "0 9 * * 0-6", "0 9 last * *", "0 9 8-14 * tue", "0 9 15 * 0-6", "0 9 1-31 * mon"],
)
def test_an_expression_that_did_what_it_says_is_no_surprise(expression):
    assert advice_on_days(expression) is None
